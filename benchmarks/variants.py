"""Variants of a module's source: mutants, each with one fault, and rewrites that keep its behaviour."""

import ast
import copy
from collections.abc import Callable, Iterator

from humaneval import without_examples

OPERATORS: dict[type, type] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
COMPARISONS: dict[type, type] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
}
SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Break, ast.Continue)


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def sites(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes in the bodies of functions, without docstrings."""
    for child in node.body if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        if not is_docstring(child) and (isinstance(child, ast.FunctionDef) or type(node) is not ast.Module):
            yield child
            yield from sites(child)


def changed(node: ast.AST, **fields: object) -> ast.AST:
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def faults(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Each kind of fault that fits `node`, with what takes its place."""
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op) if type(op) in OPERATORS:
            yield "operator", changed(node, op=OPERATORS[type(op)]())
        case ast.Compare(ops=[first, *rest]):
            yield "comparison", changed(node, ops=[COMPARISONS[type(first)](), *rest])
        case ast.Constant(value=bool(value)):
            yield "constant", ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield "constant", ast.Constant(value + 1)
        case ast.Constant(value=str(value)):
            yield "constant", ast.Constant(value[:-1] if value else "x")
        case ast.Call(func=ast.Name(id="len")):
            yield "off by one", ast.BinOp(node, ast.Sub(), ast.Constant(1))
        case ast.Call(func=ast.Name(id="range"), args=[*before, last]):
            yield "off by one", changed(node, args=[*before, ast.BinOp(last, ast.Add(), ast.Constant(1))])
        case ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test):
            yield "negated condition", changed(node, test=ast.UnaryOp(ast.Not(), test))
        case ast.comprehension(ifs=[test, *rest]):
            yield "negated condition", changed(node, ifs=[ast.UnaryOp(ast.Not(), test), *rest])
    if isinstance(node, ast.Call) and len(node.args) > 1:
        yield "swapped arguments", changed(node, args=[node.args[1], node.args[0], *node.args[2:]])
    if isinstance(node, SIMPLE_STATEMENTS):
        yield "dropped statement", ast.Pass()


def text_of(module: ast.AST) -> str:
    return ast.unparse(ast.fix_missing_locations(module))


def mutants(source: str) -> list[tuple[str, str]]:
    """Every distinct mutant, as its kind and its source."""
    module = ast.parse(source)
    found = {
        # With `new` in its memo, a deep copy has that in the place of `node`.
        text_of(copy.deepcopy(module, {id(node): new})): kind
        for node in sites(module)
        for kind, new in faults(node)
    }
    found.pop(text_of(module), None)
    return [(kind, text) for text, kind in found.items()]


def rename_locals(module: ast.Module, entry: ast.FunctionDef) -> None:
    names = [node for node in ast.walk(entry) if isinstance(node, ast.Name)]
    parameters = {node.arg for node in ast.walk(entry) if isinstance(node, ast.arg)}
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)} - parameters
    for name in names:
        if name.id in assigned:
            name.id += "_renamed"


def move_to_helper(module: ast.Module, entry: ast.FunctionDef) -> None:
    helper = copy.deepcopy(entry)
    helper.name = f"_{entry.name}_body"
    helper.body = [line for line in helper.body if not is_docstring(line)]
    call = ast.parse(f"return {helper.name}({', '.join(arg.arg for arg in entry.args.args)})").body
    entry.body = [*filter(is_docstring, entry.body), *call]
    module.body.insert(module.body.index(entry), helper)


def expand_assignments(module: ast.Module, entry: ast.FunctionDef) -> None:
    class Expand(ast.NodeTransformer):
        def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
            return ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value))

    Expand().visit(entry)


def comprehension_to_loop(module: ast.Module, entry: ast.FunctionDef) -> None:
    match entry.body[-1]:
        case ast.Return(value=ast.ListComp(elt=item, generators=[loop])):
            test = " and ".join(f"({ast.unparse(test)})" for test in loop.ifs) or "True"
            entry.body[-1:] = ast.parse(
                f"_items = []\nfor {ast.unparse(loop.target)} in {ast.unparse(loop.iter)}:\n"
                f"    if {test}: _items.append({ast.unparse(item)})\nreturn _items"
            ).body


def drop_docstring(module: ast.Module, entry: ast.FunctionDef) -> None:
    entry.body = [line for line in entry.body if not is_docstring(line)]


REWRITES: tuple[Callable[[ast.Module, ast.FunctionDef], None], ...] = (
    rename_locals,
    move_to_helper,
    expand_assignments,
    comprehension_to_loop,
    drop_docstring,
)


def rewrites(source: str, name: str) -> list[tuple[str, str]]:
    """Every distinct rewrite of the function `name`, as its kind and the module's source."""
    found = {source.strip(): ""}
    found.setdefault(text_of(ast.parse(source)), "reformat")
    for rewrite in REWRITES:
        module = ast.parse(source)
        rewrite(module, next(n for n in module.body if isinstance(n, ast.FunctionDef) and n.name == name))
        found.setdefault(text_of(module), rewrite.__name__.replace("_", " "))
    if ">>>" in source:
        found.setdefault(without_examples(source), "drop examples")
    return [(kind, text) for text, kind in found.items() if kind]
