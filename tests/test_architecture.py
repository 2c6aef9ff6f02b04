import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import skrisk
from skrisk._outcomes import Outcome
from skrisk._terms import Term

PACKAGE = Path(skrisk.__file__).parent
FLOORS = [
    ["_typing", "_version", "exceptions"],
    ["_text"],
    ["_solvers"],
    ["_data"],
    ["_checks"],
    ["_sampling"],
    ["_outcomes"],
    ["_cohort"],
    ["_terms"],
    ["_estimator", "_options"],
    ["_inference"],
    ["_imputation"],
    ["_pipelines"],
    [
        "datasets",
        "testing",
        "linear_model",
        "sampling",
        "inspection",
        "preprocessing",
        "metrics",
        "epi",
    ],
    ["validation", "_model_file"],
    ["plot"],
    ["study"],
    ["__init__"],
    ["_command"],
    ["__main__"],
]
FLOOR = {name: floor for floor, names in enumerate(FLOORS) for name in names}


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}

NODES = {
    module: list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    for module, path in MODULES.items()
}


def imports():
    """Yield each module with a dotted name that it imports, also inside a function."""
    for module, own in NODES.items():
        for node in own:
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{module} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, prefix + alias.name) for alias in node.names)


def package_of(name):
    second = [*name.split("."), "__init__"][1]
    return second if f"skrisk.{second}" in MODULES else "__init__"


IMPORTS = list(imports())
OWN = [(user, name) for user, name in IMPORTS if name.startswith("skrisk.")]


def test_imports_go_only_downward():
    edges = {(package_of(user), package_of(name)) for user, name in OWN}
    wrong = {(user, used) for user, used in edges if user != used and FLOOR[user] <= FLOOR[used]}
    assert wrong <= {("epi", "linear_model")}


def test_the_manual_lists_the_floors():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (`.*?) \|", page.partition("## One table")[0])
    listed = [set(re.findall(r"`(\w+)`", row)) for row in reversed(rows)]
    assert listed == [set(names) for names in FLOORS if names != ["__init__"]]


def test_no_import_circle():
    graph = {module: set() for module in MODULES}
    for user, name in OWN:
        graph[user].add(name if name in MODULES else name.rpartition(".")[0])
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_package_imports_a_private_name_of_another():
    assert not [
        (user, name)
        for user, name in OWN
        if package_of(user) != package_of(name) and re.search(r"\._[a-z]", name.split(".", 1)[1])
    ]


def test_private_scikit_learn_names_stay_in_one_module():
    users = {
        user
        for user, name in IMPORTS
        if name.startswith("sklearn.") and "._" in name and not name.endswith("_safe_indexing")
    }
    assert users == {"skrisk._data.sklearn_private"}


def test_importing_loads_no_heavy_optional_library():
    code = "import sys; from skrisk import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "skrisk" in loaded.stdout.split()
    assert not {"statsmodels", "matplotlib", "jinja2", "hypothesis"} & set(loaded.stdout.split())


def nodes():
    return ((module, node) for module, own in NODES.items() for node in own)


def test_nothing_inspects_its_callers_but_to_place_a_warning():
    frames = {"_getframe", "currentframe", "f_back", "f_globals", "f_locals", "extract_stack"}
    users = {
        module
        for module, node in nodes()
        if isinstance(node, ast.Attribute)
        and (node.attr in frames or ast.unparse(node) == "inspect.stack")
    }
    users |= {user for user, name in IMPORTS if name in ("inspect.stack", "sys._getframe")}
    assert users <= {"skrisk._text.messages"}


def test_no_state_is_hidden_in_a_context_or_a_thread():
    hiding = ("contextvars", "threading.local")
    assert not [(user, name) for user, name in IMPORTS if name.startswith(hiding)]
    assert not [
        module
        for module, node in nodes()
        if isinstance(node, ast.Attribute) and ast.unparse(node) == "threading.local"
    ]


def questions_of_class(classes):
    """Yield the places that ask whether something is of one of these classes."""
    pattern = re.compile(rf"\b({'|'.join(kind.__name__ for kind in classes)})\b")
    for module, node in nodes():
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            asked = node.args[1:]
        elif isinstance(node, ast.Compare):
            asked = [x for x in (node.left, *node.comparators) if isinstance(x, ast.Name)]
        else:
            asked = [node.cls] if isinstance(node, ast.MatchClass) else []
        if any(pattern.search(ast.unparse(x)) for x in asked):
            yield module, node.lineno


def subclasses(base):
    own = [kind for kind in base.__subclasses__() if kind.__module__.startswith("skrisk.")]
    return own + [kind for parent in own for kind in subclasses(parent)]


@pytest.mark.parametrize(("base", "package"), [(Term, "_terms"), (Outcome, "_outcomes")])
def test_only_its_own_package_asks_for_a_kind(base, package):
    places = list(questions_of_class(subclasses(base)))
    assert not [place for place in places if package_of(place[0]) != package]


def test_only_the_outcomes_look_at_y_for_its_kind():
    users = {user for user, name in OWN if name.endswith("is_follow_up")}
    assert {package_of(user) for user in users} <= {"_outcomes"}
