"""Rewrites the Python module that Inductor generates, so that it runs without Inductor.

The module holds C++ kernels as strings, and a function that allocates buffers, makes views of them
and calls the kernels. Shapes never change, so the buffers and views can be made once. For a small
network, making them is most of the function's time.
"""

import ast
import math
import re
from dataclasses import dataclass

ALLOCATE, VIEW = "empty_strided_cpu", "reinterpret_tensor"
LARGEST_KEPT = 2**23  # elements; a larger buffer is allocated on each call instead of kept
SMALL_PRODUCT = re.compile(
    r"(?P<c>\w+) = torch.ops.zoo.small_product.default"
    r"\((?P<ab>.*), (?P<m>\d+), (?P<n>\d+), (?P<k>\d+)\)"
)
SMALL_PRODUCT_IN_PLACE = (  # the last three arguments are the strides of a, b and c
    rf"\g<c> = {ALLOCATE}((\g<m>, \g<n>), (\g<n>, 1), torch.float32); "
    r"small_product(\g<ab>, \g<c>, \g<m>, \g<n>, \g<k>, \g<k>, \g<n>, \g<n>)"
)


@dataclass
class Wrapper:
    kernels: dict[str, tuple[list[str], str]]  # the types of each one's arguments, and its C++
    source: str  # defines bind(*state), which returns call(inputs)


def take_apart(module: str, inputs: int) -> Wrapper:
    """The function's first `inputs` arguments are new at each call, and the rest are the state."""
    module = module.replace("torch.ops.zoo.large_product.default(", "large_product(")
    tree = ast.parse(SMALL_PRODUCT.sub(SMALL_PRODUCT_IN_PLACE, module))
    kernels, lines = {}, []
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="cpp_pybinding"), args)):
                kernels[name] = ast.literal_eval(args[0]), ast.literal_eval(args[1])
            case ast.ImportFrom(source) if str(source).startswith("torch._inductor"):
                pass
            case ast.Import() | ast.ImportFrom() | ast.Assign(value=ast.Attribute()):
                if not _names(statement) & {"runner", "async_compile"}:
                    lines.append(ast.unparse(statement))
    (call,) = [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef) and x.name == "call"]
    return Wrapper(kernels, "\n".join(lines + _split(call, inputs)))


def _split(call: ast.FunctionDef, inputs: int) -> list[str]:
    unpacking, _clearing, *body = call.body
    assert isinstance(unpacking, ast.Assign) and isinstance(unpacking.targets[0], ast.Tuple)
    arguments = [ast.unparse(x) for x in unpacking.targets[0].elts]
    hoister = _Hoister(set(arguments[inputs:]), _returned(body))
    each_call = [hoister.visit(statement) for statement in body]
    return [
        f"def bind({', '.join(arguments[inputs:])}):",
        *(f"    {line}" for line in hoister.once),
        "    def call(inputs):",
        f"        [{', '.join(arguments[:inputs])}] = inputs",
        *(f"        {ast.unparse(x)}" for x in each_call if x),
        "    return call",
    ]


def _returned(body: list[ast.stmt]) -> set[str]:
    """The buffers behind the results. The caller keeps them, so they cannot be reused."""
    names = _names(body[-1])
    for statement in reversed(body):
        match statement:
            case ast.Assign([ast.Name(name)], value) if name in names and _viewed(value):
                names.add(_viewed(value))
    return names


def _viewed(value: ast.AST) -> str:
    """The name that this is an alias or a view of, if it is one."""
    match value:
        case ast.Name(name):
            return name
        case ast.Call(ast.Name(function), [base, *_]) if function == VIEW:
            return _viewed(base)
    return ""


def _is_small_allocation(value: ast.AST) -> bool:
    match value:
        case ast.Call(ast.Name(function), [shape, *_]) if function == ALLOCATE:
            return bool(math.prod(ast.literal_eval(shape)) <= LARGEST_KEPT)
    return False


def _names(tree: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)}


class _Hoister(ast.NodeTransformer):
    """Hoists allocations and views that never change into `once`. Assumes single assignment."""

    def __init__(self, fixed: set[str], returned: set[str]) -> None:
        self.fixed, self.returned = fixed, returned
        self.once: list[str] = []

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        name, value = ast.unparse(node.targets[0]), ast.unparse(node.value)
        assert name not in self.fixed
        is_scratch = _is_small_allocation(node.value) and name not in self.returned
        if not is_scratch and _viewed(node.value) not in self.fixed:
            return self.generic_visit(node)
        self.fixed.add(name)
        self.once.append(f"{name} = {value}")
        return None

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _viewed(node) not in self.fixed:
            return self.generic_visit(node)
        name = f"view{len(self.once)}"
        self.once.append(f"{name} = {ast.unparse(node)}")
        return ast.Name(name)

    def visit_Delete(self, node: ast.Delete) -> ast.AST | None:
        node.targets = [x for x in node.targets if _viewed(x) not in self.fixed]
        return node if node.targets else None
