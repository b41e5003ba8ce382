"""Random programs and indices. TEXELFLOW_EXAMPLES=20 runs twenty times as many."""

import math
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import texelflow as tx
from conftest import GPU_BACKENDS, started
from random_programs import MAX_SIZE, STEPS, Program


def examples(count):
    return settings(
        max_examples=count * int(os.environ.get("TEXELFLOW_EXAMPLES", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )


#: Inexact, so they only end a program.
ENDINGS = [tx.tanh, tx.sigmoid, lambda x: tx.exp(x / 8), lambda x: tx.mean(abs(x))]


@pytest.fixture(scope="module")
def backends():
    return ["cpu", *(started(name).name for name in GPU_BACKENDS)]


@examples(14)
# A failure shrinks by its length alone, since each attempt compiles shaders.
@given(random=st.randoms(use_true_random=True), omitted=st.integers(-8, 0))
def test_chains_of_ops_agree_on_every_backend_eagerly_and_under_jit(backends, random, omitted):
    program = Program(random)
    results = [program.new(program.shape(), random.choice([np.float32, np.float32, np.int32]))]
    for _ in range(min(9, 2 - omitted)):
        small = [i for i in results if program.values[i].size <= MAX_SIZE]
        i = small[-1] if random.random() < 0.8 else random.choice(small)
        results.append(random.choice(STEPS)(program, i, program.values[i]))
    exact = [results[-1], *random.choices(results, k=random.randint(0, 2))]
    ending = random.choice(ENDINGS)
    note("\n".join(program.notes))

    def function(*arguments):
        *outputs, last = program([*exact, results[-2]], *arguments)
        return [*outputs, ending(last)]

    expected = [y.numpy() for y in function(*program.arguments)]
    for name in backends:
        with tx.backend(name):
            for way, run in (("eager", function), ("jit", tx.jit(function))):
                got, where = run(*program.arguments), f"{name}, {way}, outputs {exact}"
                for y, want in zip(got[:-1], expected, strict=False):
                    np.testing.assert_array_equal(y.numpy(), want, where, strict=True)
                np.testing.assert_allclose(got[-1].numpy(), expected[-1], 1e-5, err_msg=where)


@st.composite
def indexed(draw):
    """A shape, and an index of it that mixes everything NumPy takes."""
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
    picks = draw(arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    entries, masked = [], False
    for n in shape:
        kinds = ["slice", *(["int", "array", "list"] if n else []), *([] if masked else ["mask"])]
        kind = draw(st.sampled_from(kinds))
        if kind == "slice":
            bound = st.none() | st.integers(-n - 2, n + 2)
            step = st.sampled_from([None, 1, 2, 3, -1, -2, 7])
            entries.append(slice(draw(bound), draw(bound), draw(step)))
        elif kind == "int":
            entries.append(draw(st.integers(-n, n - 1)))
        elif kind == "mask":
            entries.append(draw(arrays.arrays(bool, n)))
            masked = True
        else:
            own = picks[draw(st.integers(0, len(picks))) :] if kind == "array" else picks[-1:]
            array = draw(arrays.arrays(np.int64, own, elements=st.integers(-n, n - 1)))
            entries.append(array.tolist() if kind == "list" else array)
    start = draw(st.integers(0, len(shape)))
    ellipsis = [*entries[:start], ..., *entries[draw(st.integers(start, len(shape))) :]]
    entries = draw(st.sampled_from([entries, entries[:start], ellipsis]))
    for _ in range(draw(st.integers(0, 2))):
        entries.insert(draw(st.integers(0, len(entries))), None)
    return shape, tuple(entries)


@pytest.mark.parametrize("name", ["cpu", "webgl"])
@examples(150)
@given(indexed(), st.sampled_from([np.float32, np.int32]))
def test_indexing_matches_numpy(name, case, dtype):
    shape, index = case
    x = np.arange(math.prod(shape), dtype=dtype).reshape(shape)
    with tx.backend(started(name).name):
        try:
            expected = x[index]
        except IndexError:  # A mask may not broadcast with the other arrays.
            with pytest.raises(IndexError):
                tx.tensor(x)[index]
        else:
            np.testing.assert_array_equal(tx.tensor(x)[index].numpy(), expected, strict=True)
