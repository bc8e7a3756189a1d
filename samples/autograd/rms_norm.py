"""Makes a PyTorch operation of two kdsl kernels, and compares its gradients with PyTorch's own."""

from pathlib import Path
from typing import Any

import kdsl
import torch

kernels = kdsl.load(Path(__file__).with_suffix(".kdsl"))


class RmsNorm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.eps = eps
        return kernels.forward(x, weight, eps)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, dy: torch.Tensor) -> Any:
        return *kernels.backward(*ctx.saved_tensors, ctx.eps, dy), None


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(4, 16, 200, requires_grad=True)
    weight = torch.randn(200, requires_grad=True)
    ours = RmsNorm.apply(x, weight, 1e-6)
    theirs = torch.nn.functional.rms_norm(x, (200,), weight, eps=1e-6)
    got, wanted = (torch.autograd.grad(y.sin().sum(), (x, weight)) for y in (ours, theirs))
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)

    # Finite differences need doubles, which the same kernels take.
    small = [torch.randn(shape).double().requires_grad_() for shape in ((2, 3, 5), (5,))]
    torch.autograd.gradcheck(RmsNorm.apply, (*small, 1e-6))
    print("The gradients agree with PyTorch's.")


if __name__ == "__main__":
    main()
