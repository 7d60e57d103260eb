#!/bin/sh
# Stands in for nvidia-smi under `ocannl-debug run`, for a build that asks which GPU to compile for.
name='ocannl-debug CPU'
header=yes
fields=
for option; do
    case $option in
    -L | --list-gpus) echo "GPU 0: $name" && exit ;;
    --query-gpu=*) fields=${option#*=} ;;
    --format=*noheader*) header= ;;
    esac
done
row=
for field in $(echo "${fields:-none}" | tr , ' '); do
    case $field in
    compute_cap) row="$row, @CAPABILITY@" ;;
    name | gpu_name) row="$row, $name" ;;
    index) row="$row, 0" ;;
    *)
        echo "ocannl-debug: there is no GPU; this nvidia-smi only answers -L, and --query-gpu of compute_cap, name and index" >&2
        exit 9
        ;;
    esac
done
[ -z "$header" ] || echo "$fields" | sed 's/,/, /g'
echo "${row#, }"
