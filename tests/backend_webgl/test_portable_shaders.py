"""The text of every shader that the conformance suite leads to, as glslang reads it. No device."""

import contextlib
import functools
import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

import texelflow as tx
from conftest import ROOT, skip_outside_ci
from texelflow.extend import KERNELS, NUMPY_DTYPES, Backend, apply_many, register_backend
from texelflow_conformance import cases
from texelflow_shaders import _linker, link
from texelflow_webgl._compiler.lowering import Lowered, schedule_call
from texelflow_webgl._ir.layout import Layout, real_spec, three_axes
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import webgl

TARGETS = [
    Target(lanes=4, largest_tile=4, es=True),
    Target(lanes=1, largest_tile=1, es=True, sampled=False, passed=0),
    Target(lanes=4, largest_tile=8),
    Target(lanes=4, largest_tile=16, compute=True),
]
BUILT_IN = [name for name, kind in KERNELS.items() if kind.__module__.startswith("texelflow.")]


def layouts(specs, target):
    return [Layout(*three_axes(real_spec(spec).shape), target.lanes) for spec in specs]


class Writing(Backend):
    """Writes each call's shaders for all of the targets, and gives zeros for its results."""

    kernels = webgl
    shaders = {target: set() for target in TARGETS}

    def upload(self, array):
        return array

    def download(self, data, spec):
        return data

    def run(self, call, inputs):
        for target, found in self.shaders.items():
            schedule = schedule_call(call, layouts(call.inputs, target), target)
            found.update(draw.shader for draw in schedule.draws)
        return [np.zeros(y.shape, NUMPY_DTYPES[y.dtype]) for y in call.outputs]

    def compile(self, graph):
        for target, found in self.shaders.items():
            constants = layouts([spec for spec, _ in graph.constants.values()], target)
            lowered = Lowered(graph, dict(zip(graph.constants, constants, strict=True)), target)
            schedule, _ = lowered.schedule(*layouts(graph.inputs.values(), target))
            found.update(draw.shader for draw in schedule.draws)
        return super().compile(graph)


@functools.cache
def sources(target):
    """The stage and whole text of each shader."""
    if not any(Writing.shaders.values()):
        register_backend("writing", Writing)
        with tx.backend("writing"):
            for case in cases(BUILT_IN, quick=True):
                call = functools.partial(apply_many, case.example.kernel)
                if case.check in ("values", "jit"):
                    # Some hold bad indices, which only a device may come up with.
                    with contextlib.suppress(IndexError, ValueError):
                        (tx.jit(call) if case.check == "jit" else call)(*case.example.inputs)
            with tx.all_dtypes():
                tx.jit(lambda x: x * x // (x + 1))(np.arange(3, dtype=np.int64))
    version = "300 es" if target.es else "430 core" if target.compute else "330 core"
    shaders, stage = Writing.shaders[target], "comp" if target.compute else "frag"
    parts = {(stage, x.source) for x in shaders} | {("vert", x.vertex) for x in shaders if x.vertex}
    assert len(parts) > 200
    return sorted((stage, f"#version {version}\n{text}") for stage, text in parts)


def glslang(shaders, folder, *flags):
    if not shutil.which("glslangValidator"):
        skip_outside_ci("glslangValidator is missing; install glslang-tools")
    names = [f"{number}.{stage}" for number, (stage, _) in enumerate(shaders)]
    for name, (_, text) in zip(names, shaders, strict=True):
        (folder / name).write_text(text)
    command = ["glslangValidator", *flags, *names]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, re.findall("ERROR.*", done.stdout)[:10]) == (0, [])
    return done.stdout


@pytest.mark.parametrize("target", TARGETS)
def test_shaders_are_valid_in_their_dialect(target, tmp_path):
    glslang(sources(target), tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_only_glsl_es_has_precision_statements(target):
    assert {"precision " in text for _, text in sources(target)} == {target.es}


def test_these_shaders_hold_the_whole_library():
    called = {
        name
        for target in TARGETS
        for _, text in sources(target)
        for name in re.findall(r"^(?:#define|const \w+|\w+) (\w+)", text, re.MULTILINE)
    }
    renamed_views = {"relayout", "shift", "remap", "depth_to_space"}
    assert _linker._library().keys() - called - renamed_views <= {"unless_cut_short"}


class Node(NamedTuple):
    """Of the typed syntax tree that glslang prints."""

    text: str
    children: list

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def has(self, pattern, *path):
        """Whether the descendant that these positions lead to starts with the pattern."""
        return bool(
            re.match(pattern, functools.reduce(lambda x, i: x.children[i], path, self).text)
        )


def parsed(dump):
    parents = [(-1, root := Node("", []))]
    for line in re.finditer(r"^0:[\d?]+( +)(.*)", dump, re.MULTILINE):
        depth = len(line[1])
        while parents[-1][0] >= depth:
            parents.pop()
        parents[-1][1].children.append(node := Node(line[2], []))
        parents.append((depth, node))
    return root


def has_bare_condition(loop):
    return not (loop.has("logical-and", 1) and loop.children[1].children[1].has("Constant"))


def known_bugs(tree):
    """The constructs for which ANGLE has a workaround, with the drivers that get them wrong."""
    writers = {
        re.escape(node.text.split()[2])
        for node in tree.walk()
        if node.has("Function Definition")
        and any(re.search(r"\( (in)?out ", x.text) for x in node.children[0].children)
    }
    effect = "|".join(
        [r".* (to|into) first child|P(re|ost)-", *(f"Function Call: {x}" for x in writers)]
    )
    tests = {
        "integer abs (Intel Mac)": (r"Absolute value .*int\)", bool),
        "unary minus of a float (Intel Mac)": (r"Negate value .*float\)", bool),
        "isnan (Intel Mac)": ("isnan", bool),
        "texelFetchOffset (Intel Mac)": ("textureFetchOffset", bool),
        "a loop condition without && true (Intel Mac)": (
            "Loop with condition tested",
            has_bare_condition,
        ),
        "do-while (Mac)": ("Loop with condition not tested", bool),
        "a struct (Mac)": (r".*structure\{", bool),
        "an effect after && or || (Mac)": (
            "logical-(and|or)",
            lambda node: any(x.has(effect) for x in node.children[1].walk()),
        ),
        "a variable index of a swizzle (Mac)": (
            "indirect index",
            lambda node: node.has("vector swizzle", 0),
        ),
        "pow or atan (NVIDIA)": ("pow |arc tangent", bool),
        "a chain of assignments (NVIDIA)": ("move second", lambda node: node.has("move second", 1)),
    }
    suspect = re.compile("|".join(start for start, _ in tests.values()))
    nodes = [node for node in tree.walk() if suspect.match(node.text)]
    return {
        bug for bug, (start, holds) in tests.items() for x in nodes if x.has(start) and holds(x)
    }


def test_no_shader_has_a_construct_with_a_known_bug(tmp_path):
    assert known_bugs(parsed(glslang(sources(TARGETS[2]), tmp_path, "-i"))) == set()


@pytest.mark.parametrize(
    ("statement", "bug"),
    [
        ("n = abs(ivec2(n)).x;", "integer abs"),
        ("v = -v;", "unary minus"),
        ("n = int(isnan(v.x));", "isnan"),
        ("v = texelFetchOffset(s, ivec2(n), 0, ivec2(1));", "texelFetchOffset"),
        ("for (int i = 0; i < n && n > 2; i++) v++;", "loop condition"),
        ("do n++; while (n < 9);", "do-while"),
        ("struct P { int x; } p = P(n);", "struct"),
        ("if (n > 0 && (n += 2) > 3) v++;", "an effect"),
        ("if (n > 0 || !counted(n)) v++;", "an effect"),
        ("v.zx[n] = 1.0;", "variable index"),
        ("v.x = atan(v.y, v.z);", "atan"),
        ("v.x = v.y = 1.0;", "chain"),
    ],
)
def test_each_such_construct_is_found(statement, bug, tmp_path):
    source = (
        "#version 330 core\nuniform sampler2D s; int n; out vec4 v;\n"
        f"bool counted(inout int i) {{ return ++i > 2; }}\nvoid main() {{ {statement} }}\n"
    )
    [found] = known_bugs(parsed(glslang([("frag", source)], tmp_path, "-i")))
    assert bug in found


@pytest.mark.parametrize(
    ("loop", "linked"),
    [
        ("for (int i = f(0); a || g(i); i++)", "for (int i = f(0); (a || g(i)) && true; i++)"),
        ("while(any(f(a))) while (b)", "while((any(f(a))) && true) while ((b) && true)"),
        ("for (; ; )", "for (; ; )"),
        ("while (bool more = a)", "while (bool more = a)"),
    ],
)
def test_the_linker_guards_the_loops_of_any_snippet(loop, linked):
    assert link(f"void main() {{ {loop} x++; }}") == f"void main() {{ {linked} x++; }}\n"


def test_no_literal_is_so_small_that_firefox_reads_it_as_zero():
    sources = "".join(file.read_text() for file in (ROOT / "shaders").rglob("*.glsl"))
    literals = [float(text) for text in re.findall(r"\b\d[\d.]*e-\d+", sources)]
    assert literals and min(literals) >= 1e-37
