//! Variables, expressions, and what is said about bad ones.

use super::{WITH_NAMES, converse, launch_all, shapes};

#[test]
fn variables_have_their_names_and_types() {
    let conversation = "
        > break <calling> if threadIdx.x == 34 && blockIdx.x == 1
        > continue
        > info args
        n = 100
        origin = {x = 0.5, y = 3, tag = {7, -8}}
        mode = Doubled
        > print p
        p = {x = 196, y = 3, tag = {98, -98}}
        > print flags
        flags = {low = 2, middle = -3, rest = 200}
        > print weights
        weights = {1, 2, 4}
        > whatis terms
        type = float[3]
        > whatis out
        type = float *
        > lanes i
        i = {96, 97, 98, 99, (100), (101), (102), (103), (104), (105), (106), (107), (108), (109), (110), (111), (112), (113), (114), (115), (116), (117), (118), (119), (120), (121), (122), (123), (124), (125), (126), (127)}
        > warp 0
        > lanes i
        error: nothing is called `i` here, as the thread has exited
        > warp 1
        > info builtins
        threadIdx = {x = 34, y = 0, z = 0}
        gridDim = {x = 2, y = 1, z = 1}
        $warp = 1
        $lane = 2
        > print buf#1[3]
        buf#1[3] = 93
        > end
        > print origin.tag
        origin.tag = {7, -8}";
    converse(&[], conversation, shapes).success();
}

#[test]
fn expressions_follow_the_rules_of_c() {
    let cases = [
        ("1 + 2 * 3 - 8 / 3 % 5", "5"),
        ("-7 / 2", "-3"),
        ("1 << 4 | 3 & 6 ^ 1", "19"),
        ("threadIdx.x - 4", "4294967295"),
        ("-1 < 1u", "false"),
        ("2147483647 + 1", "-2147483648"),
        ("2147483647 + 1L", "2147483648"),
        ("0.1f == 0.1", "false"),
        ("1.5e1 / 2", "7.5"),
        ("0.0 / 0 != 0.0 / 0", "true"),
        ("(unsigned char)(i + 255)", "2"),
        ("(int)-p.y * 1.5f", "-4.5"),
        ("~i", "-4"),
        ("010 + 'a'", "105"),
        ("i > 5 ? 1 : i > 2 ? 2 : 3", "2"),
        ("!i || i % 0x2 == 1", "true"),
        ("mode == Doubled && *(terms + 2) == 12", "true"),
        ("&terms[2] - terms", "2"),
        ("(&p)->tag[0]", "3"),
        ("*(int *)&weights[0]", "1065353216"),
        ("((short *)&origin)[4]@2", "{7, -8}"),
        ("i < 0 && nosuch", "false"),
    ];
    let asked =
        String::from_iter(cases.map(|(text, value)| format!("> print {text}\n{text} = {value}\n")));
    converse(
        &[],
        &format!("> break <calling> if i == 3\n> continue\n{asked}> print/x -i\n-i = 0xfffffffd"),
        shapes,
    )
    .success();
}

#[test]
fn a_bad_expression_or_command_gets_its_reason_and_the_program_goes_on() {
    let deep = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    let cases = [
        ("print (1", "`(1` ends where it needs `)`"),
        ("print 1 2", "at `2`, expected an operator"),
        (
            "print i = 3",
            "at `= 3`, expected an operator: values cannot be changed",
        ),
        (
            "print sqrtf(2)",
            "at `(2)`, expected an operator: functions cannot be called",
        ),
        ("print 12abc", "`12abc` is not a number"),
        ("print nosuch", "nothing is called `nosuch` in this scope"),
        (
            "print origin.z",
            "`Point` has no member `z`; it has x, y, tag",
        ),
        ("print origin + 1", "a `Point` is not a number"),
        ("print n[0]", "a `int` is not a pointer"),
        ("print n / 0", "it divides by zero"),
        ("print out[100]", "the kernel has no memory at 0x"),
        ("print *(float *)0", "the kernel has no memory at 0x0"),
        ("print out[0]@-1", "`@` needs a positive count"),
        (
            &format!("print {deep}"),
            "the expression nests deeper than the limit of 100",
        ),
        (
            &format!("print 1{}", "+1".repeat(5000)),
            "the expression nests deeper than the limit of 100",
        ),
        ("frobnicate", "`frobnicate` is not a command"),
        ("delete 9", "there is no breakpoint 9"),
        ("up", "the frames go from 0 to 0"),
        ("finish", "this is the kernel's own frame"),
        ("side", "this launch has not stopped at a finding"),
    ];
    let asked = String::from_iter(cases.map(|(typed, said)| format!("> {typed}\nerror: {said}\n")));
    let rest = "
        > print out[0]@0xffffffffffff
        <the kernel has no memory at
        > break <storing> if nosuch > 1
        > continue
        The condition of 1 cannot be evaluated: nothing is called `nosuch`
        > quit
        The program exited with status 0.";
    converse(&[], &(asked + rest), shapes).success();
}

#[test]
fn a_write_to_a_struct_is_told_by_its_member_and_a_stored_pointer_is_itself_the_value() {
    // The PTX copies the node in words of four bytes, so the pointer is written in two halves.
    let conversation = "
        > break <built>
        > continue
        > who head->next
        writes a part of head->next: it is 0x
        and will be 0x4000
        > continue
        > who *head
        writes (*head).value: it is
        and will be 30.";
    converse(&[], conversation, || {
        launch_all(WITH_NAMES, 1, &[("lists", 1, 1, 0)])
    })
    .success();
}

#[test]
fn each_level_of_a_recursion_has_its_own_variables() {
    let conversation = "
        > break <bottom> if threadIdx.x == 1
        > continue
        > backtrace
        #0 factorial at tests/data/step/kernels.cu:<bottom>
        #3 factorial at tests/data/step/kernels.cu:<recursing>
        #4 recursive
        > print n
        n = 1
        > up
        > print n
        n = 2
        > up 2
        > print n
        n = 4
        > finish
        in recursive
        > quit
        results [6.0, 24.0]";
    converse(&[], conversation, || {
        launch_all(WITH_NAMES, 2, &[("recursive", 1, 2, 0)])
    })
    .success();
}
