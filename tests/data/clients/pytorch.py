"""saxpy and a matrix product through PyTorch."""

import torch  # type: ignore

x = torch.tensor([1.0, 2, 3, 4], device="cuda")
y = torch.tensor([10.0, 20, 30, 40], device="cuda")
result = torch.eye(4, device="cuda") @ (2 * x + y)
print(*(f"{value:g}" for value in result.tolist()))
