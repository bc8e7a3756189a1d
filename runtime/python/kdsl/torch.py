"""Kernels as operators of PyTorch, which autograd, `torch.compile` and `torch.func` see.

softmax = kdsl.torch.operator(ops.softmax)
softmax(x).sum().backward()
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from ._arrays import DTYPE_NAMES
from ._backward import arguments_of, backward_of
from ._module import Kernel
from ._shapes import bind, deciding, infer, refusal
from ._signature import Parameter

__all__ = ["operator"]

Tensors = Sequence[torch.Tensor]

LIBRARY = torch.library.Library("kdsl", "FRAGMENT")
OPERATORS: dict[str, "Operator"] = {}
REGISTERING = threading.Lock()


def operator(kernel: Kernel) -> Callable[..., Any]:
    """The kernel as a `torch.library` operator, with a backward pass that kdsl derives.

    It takes what the kernel takes, but always allocates the `out`s.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"an operator is made of a kernel, such as `ops.softmax`, not {kernel!r}")
    # PyTorch's caches and exported programs know an operator by its name alone, so the name
    # changes with the code, and with nothing else.
    name = f"{kernel.__name__}_{kernel._module._digest[:12]}"
    with REGISTERING:
        if name not in OPERATORS:
            OPERATORS[name] = Operator(kernel, name)
    forward: Callable[..., Any] = OPERATORS[name].forward
    return forward


def having(kernel: Kernel, *roles: str) -> list[Parameter]:
    return [each for each in kernel._signature.parameters if each.role in roles]


def schema_type(each: Parameter) -> str:
    if each.shape:
        return f"Tensor(a{each.name}!)" if each.role == "inout" else "Tensor"
    if each.is_batched:
        return "SymInt[]"
    # A `SymInt` has 63 bits. A `float` is never symbolic, and would take a tensor's value without
    # its gradient.
    if each.variable >= 0 or each.dtype_name == "u64" or "f" in each.dtype_name:
        return "Scalar"
    return "bool" if each.dtype_name == "bool" else "SymInt"


def schema_of(kernel: Kernel) -> str:
    signature = kernel._signature
    # A parameter's last name is the one that Python can spell.
    names = {index: name for name, index in signature.named.items()}
    positional, is_optional = [], False
    for index in signature.positional:
        each = signature.parameters[index]
        # A schema has no position without a default after one that has one.
        is_optional |= each.role == "size" or each.fallback is not None
        form = "{}? {}=None" if is_optional else "{} {}"
        positional.append(form.format(schema_type(each), names[index]))
    named = [f"ScalarType? {names[signature.named[p.name]]}=None" for p in having(kernel, "type")]
    if not having(kernel, "in", "inout"):
        named.append(f"Device? {names[-1]}=None")
    parameters = ", ".join([*positional, *["*"] * bool(named), *named])
    return f"({parameters}) -> ({', '.join('Tensor' for _ in having(kernel, 'out'))})"


def listed(results: Any) -> list[torch.Tensor]:
    return [results] if isinstance(results, torch.Tensor) else list(results or ())


def returned(results: Tensors) -> Any:
    """As a kernel returns its outputs."""
    return results[0] if len(results) == 1 else tuple(results) or None


def agree(a: Any, b: Any) -> bool:
    """Extents that only the data will tell are compared when they are known."""
    with contextlib.suppress(RuntimeError):
        torch._check(a == b)
        return True
    return False


def empty_outputs(kernel: Kernel, given: dict[str, Any], device: torch.device) -> Tensors:
    plan = infer(kernel, given, agree=agree, maximum=torch.sym_max, minimum=torch.sym_min)
    dtypes = {p.name: getattr(torch, DTYPE_NAMES[p.dtype]) for p in having(plan.kernel, "out")}
    return [torch.empty(plan.shapes[name], dtype=dtypes[name], device=device) for name in dtypes]


def is_recorded(tensors: Tensors) -> bool:
    """Whether autograd follows any of them, backward or forward."""
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        return True
    return any(torch.autograd.forward_ad.unpack_dual(each).tangent is not None for each in tensors)


class Call(NamedTuple):
    """A call of a kernel, or of one of its derivatives, without its tensors."""

    owner: "Operator"
    request: str  # For `Operator.kernel_for`.
    scalars: Sequence[Any]


class KernelCall(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """A call in autograd's graph, from its `in`s and `inout`s to its `out`s and then its `inout`s.

    Unlike a `Function`, this can be applied inside an operator under `torch.func`'s transforms.
    """

    @staticmethod
    def record(call: Call, run: Callable[[], Tensors], tensors: Tensors) -> Tensors:
        with torch._functorch.utils.enable_single_level_autograd_function():
            return list(KernelCall.apply(call, run, *tensors))

    @staticmethod
    def forward(ctx: Any, call: Call, run: Callable[[], Tensors], *tensors: Any) -> Any:
        # The transforms around this one have yet to record the call.
        is_nested = torch._C._are_functorch_transforms_active()
        with (
            torch.set_grad_enabled(is_nested),
            torch.autograd.forward_ad._set_fwd_grad_enabled(is_nested),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            results = run()
        ctx.call, ctx.forms = call, [(each.shape, each.dtype) for each in results]
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *seeds: torch.Tensor | None) -> Any:
        owner, request, scalars = ctx.call
        kernel, tensors = owner.kernel_for(request), ctx.saved_tensors
        read = [each.name for each in having(kernel, "in", "inout")]
        written = [each.name for role in ("out", "inout") for each in having(kernel, role)]
        wrt = list(itertools.compress(read, ctx.needs_input_grad[2:]))
        cotangents = {n: seed for n, seed in zip(written, seeds, strict=True) if seed is not None}
        gradients = {}
        if cotangents and wrt:
            values = dict.fromkeys(each.name for each in having(kernel, "scalar"))
            values.update(zip(read, tensors, strict=True))
            for name, (shape, dtype) in zip(written, ctx.forms, strict=True):
                if name not in values and name not in cotangents:
                    values[name] = tensors[0].new_zeros((), dtype=dtype).expand(shape)
            taken = [each for each in arguments_of(kernel, values, cotangents) if each is not None]
            request = ":".join((request, ",".join(wrt), ",".join(cotangents)))
            gradients = dict(zip(wrt, owner.backward(request, taken, *scalars), strict=True))
        return None, None, *map(gradients.get, read)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        reason = "has no forward-mode derivative; use reverse mode, as `jacrev` does"
        kernel = ctx.call.owner.kernel
        raise refusal(kernel, "grad", f"`{kernel.__name__}` {reason}")


def define(name: str, schema: str, run: Any, trace: Any) -> Any:
    LIBRARY.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
    op = getattr(torch.ops.kdsl, name).default
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(op, trace, lib=LIBRARY)
    return op


def replaced(arguments: Sequence[Any], values: dict[int, Any]) -> list[Any]:
    return [values.get(i, each) for i, each in enumerate(arguments)]


def define_twin(name: str, schema: str, run: Any, trace: Any) -> Any:
    """The same operator, but that the arguments at some places come first, as tensors.

    `torch.compile` makes a graph for each value of a float, unless only arithmetic takes it.
    """

    def run_twin(floats: Tensors, places: list[int], /, *rest: Any, **named: Any) -> Any:
        values = {place: each.item() for place, each in zip(places, floats, strict=True)}
        return run(*replaced(rest, values), **named)

    def trace_twin(floats: Tensors, places: list[int], /, *rest: Any, **named: Any) -> Any:
        return trace(*replaced(rest, dict.fromkeys(places, object())), **named)

    schema = f"(Tensor[] kdsl_floats, int[] kdsl_places, {schema[1:]}"
    return define(f"{name}_twin", schema, run_twin, trace_twin)


class Operator:
    """Registers two operators, with their twins: the kernel, and one for all its derivatives.

    The second exists from the start, since code from `torch.compile`'s cache may call it in a
    process that has traced nothing. So it is told which derivative is meant.
    """

    def __init__(self, kernel: Kernel, name: str) -> None:
        self.kernel = kernel
        self.twins: dict[Any, Any] = {}
        scalars = having(kernel, "scalar")
        rest = "".join(f", {schema_type(each)}? s{i}" for i, each in enumerate(scalars))
        schema = f"(str request, Tensor[] tensors{rest}) -> Tensor[]"
        self.backward = self.register(
            f"{name}_backward", schema, self.run_backward, self.trace_backward, self.record_backward
        )
        self.forward = self.register(name, schema_of(kernel), self.run, self.trace, self.record)
        self.forward.__doc__ = kernel.__doc__
        self.forward.__reduce_ex__ = lambda protocol: (operator, (kernel,))

    def register(self, name: str, schema: str, run: Any, trace: Any, record: Any) -> Any:
        op = define(name, schema, run, trace)
        LIBRARY.impl(name, record, "Autograd")
        torch.library.register_vmap(op, functools.partial(self.map, op), lib=LIBRARY)
        in_extents = map(schema_type, deciding(self.kernel, with_requires=False))
        if "Scalar" in schema and "Scalar" not in in_extents:
            self.twins[op] = define_twin(name, schema, run, trace)
        return op

    def dispatch(self, op: Any, /, *arguments: Any, **named: Any) -> Any:
        """Calls an operator, or its twin if `torch.compile` is tracing a float that varies."""
        places = [i for i, each in enumerate(arguments) if isinstance(each, torch.SymFloat)]
        if not places or op not in self.twins or torch._C._are_functorch_transforms_active():
            return op(*arguments, **named)
        floats = [torch.ones((), dtype=torch.float64, device="cpu") * arguments[i] for i in places]
        rest = replaced(arguments, dict.fromkeys(places, 0.0))
        return self.twins[op](floats, places, *rest, **named)

    # ---- The kernel

    def device_for(self, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        """The keyword that names the device, which is taken out of `named`."""
        keyword = next(name for name, index in self.kernel._signature.named.items() if index < 0)
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        device = tensors[0].device if tensors else named.pop(keyword, None)
        return {keyword: device or torch.get_default_device()}

    def run(self, /, *arguments: Any, **named: Any) -> Any:
        place = self.device_for(arguments, named)
        return self.kernel(*arguments, **named, **place)

    def trace(self, /, *arguments: Any, **named: Any) -> Any:
        (device,) = self.device_for(arguments, named).values()
        return returned(empty_outputs(self.kernel, bind(self.kernel, arguments, named), device))

    def record(self, /, *arguments: Any, **named: Any) -> Any:
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        read = having(self.kernel, "in", "inout")
        inouts = [i for i, each in enumerate(read) if each.role == "inout"]
        if len(tensors) != len(read):
            inouts, tensors = [], []  # The kernel will say which is missing.
        if not is_recorded(tensors):
            # Under `torch.func` these are wrappers, with versions that the kernel does not see.
            torch.autograd.graph.increment_version(tensors[i] for i in inouts)
            with torch._C._AutoDispatchBelowAutograd():
                return self.dispatch(self.forward, *arguments, **named)

        # PyTorch's own `copy_` records each mutation, with its rules for leaves and views. It is
        # first tried to no effect, so that a refusal comes before the kernel writes.
        before = [t.copy_(t).clone() if i in inouts else t for i, t in enumerate(tensors)]

        def run() -> Tensors:
            outputs = self.dispatch(self.forward, *arguments, **named)
            return [*listed(outputs), *(tensors[i].clone() for i in inouts)]

        given = bind(self.kernel, arguments, named)
        instance = self.kernel._instance_for((), given)
        call = Call(
            self, instance.__name__, [given.get(p.name) for p in having(instance, "scalar")]
        )
        results = KernelCall.record(call, run, before)
        count = len(results) - len(inouts)
        for i, result in zip(inouts, results[count:], strict=True):
            tensors[i].copy_(result)
        return returned(results[:count])

    def map(self, op: Any, info: Any, axes: Any, /, *arguments: Any, **named: Any) -> Any:
        """Loops. A kernel may mix what lies along its batch axes, so they cannot stand in."""
        for formal, axis in zip(op._schema.arguments, axes, strict=False):
            if formal.is_write and axis is None:
                reason = f"`{formal.name}` is written, so `vmap` must map it too"
                raise refusal(self.kernel, "argument", reason)
        if not info.batch_size:
            raise refusal(self.kernel, "shape", "`vmap` cannot map a kernel over an empty axis")

        def item(index: int, value: Any, axis: int | None) -> Any:
            return value if axis is None else value.select(axis, index)

        rows = [
            op(*tree_map(functools.partial(item, index), arguments, axes), **named)
            for index in range(info.batch_size)
        ]
        if rows[0] is None:
            return None, None
        return tree_map(lambda *parts: torch.stack(parts), *rows), 0

    # ---- Its derivatives

    def kernel_for(self, request: str) -> Kernel:
        """`request` is as the compiler's `--backward` takes it, or only an instance's name."""
        name, *lists = request.split(":")
        kernel = self.kernel._module[name]
        for wrt, seeded in zip(lists[::2], lists[1::2], strict=True):
            kernel = backward_of(kernel, tuple(wrt.split(",")), tuple(seeded.split(",")))
        return kernel

    def prepare(self, request: str, tensors: Tensors, scalars: Any) -> tuple[Kernel, list[Any]]:
        kernel = self.kernel_for(request)
        sources = {"in": iter(tensors), "scalar": iter(scalars)}
        return kernel, [next(sources[each.role]) for each in having(kernel, *sources)]

    def run_backward(self, request: str, tensors: Tensors, *scalars: Any) -> Tensors:
        kernel, arguments = self.prepare(request, tensors, scalars)
        return listed(kernel(*arguments))

    def trace_backward(self, request: str, tensors: Tensors, *scalars: Any) -> Tensors:
        kernel, arguments = self.prepare(request, tensors, scalars)
        return empty_outputs(kernel, bind(kernel, arguments, {}), tensors[0].device)

    def record_backward(self, request: str, tensors: Tensors, *scalars: Any) -> Tensors:
        def run() -> Tensors:
            return listed(self.dispatch(self.backward, request, tensors, *scalars))

        if is_recorded(tensors):
            return KernelCall.record(Call(self, request, scalars), run, tensors)
        with torch._C._AutoDispatchBelowAutograd():
            return run()
