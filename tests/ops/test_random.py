import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow.kernels.random import Multinomial
from texelflow_conformance._entries.random import Frequencies

COUNT = 50_000
DRAWS = {
    "uniform": lambda **seed: tx.random_uniform((7, 9), -3, 5, **seed),
    "int": lambda **seed: tx.random_uniform_int((7, 9), -3, 1000, **seed),
    "normal": lambda **seed: tx.random_normal((7, 9), **seed),
    "truncated": lambda **seed: tx.truncated_normal((7, 9), **seed),
    "gamma": lambda **seed: tx.random_gamma((7, 9), 2.5, **seed),
    "multinomial": lambda **seed: tx.multinomial(tx.arange(7.0) / 4, 63, **seed),
    "dropout": lambda **seed: tx.dropout(tx.ones((7, 9)), 0.5, **seed),
}

erf = np.vectorize(math.erf)


def assert_distributed(samples, cdf):
    """Kolmogorov and Smirnov's test, which a right sampler fails once in a million seeds."""
    shares = cdf(np.sort(samples.numpy().astype(np.float64)))
    assert np.abs(shares - np.arange(len(shares)) / len(shares)).max() < 2.7 / len(shares) ** 0.5


def test_the_generator_gives_the_published_philox_words(backend):
    words = tx.run_kernel("RandomUniform", {"seed": [0, 0]}, {"shape": [4], "dtype": "int32"})
    assert words.numpy().view(np.uint32).tolist() == [
        0x6627E8D5,
        0xE169C58D,
        0xBC57AC4C,
        0x9B00DBD8,
    ]


def test_uniform(backend):
    assert_distributed(tx.random_uniform(COUNT, -3, 5, seed=1), lambda x: (x + 3) / 8)
    assert_distributed(tx.random_uniform(COUNT, -3e38, 3e38, seed=1), lambda x: x / 6e38 + 0.5)
    assert set(tx.random_uniform(99, 2**23, 2**23 + 2, seed=1).tolist()) == {2**23, 2**23 + 1}


@pytest.mark.parametrize(
    ("low", "high"), [(-5, 2), (3, 4), (0, 3 * 2**29), (-(2**30), 2**31), (-(2**31), 2**31)]
)
def test_integers_have_no_bias(low, high, backend):
    x = tx.random_uniform_int(COUNT, low, high, seed=2).numpy()
    assert x.dtype == np.int32 and low <= x.min() and x.max() < high
    bins = min(high - low, 12)
    counts = np.bincount((x.astype(np.int64) - low) * bins // (high - low), minlength=bins)
    assert_allclose(counts, COUNT / bins, atol=5 * math.sqrt(COUNT / bins))


def test_normal(backend):
    x = tx.random_normal(COUNT, 2, 3, seed=3)
    assert_distributed(x, lambda x: (1 + erf((x - 2) / 3 / math.sqrt(2))) / 2)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 5 / math.sqrt(COUNT)


def test_truncated_normal_is_the_inverse_of_its_distribution(backend):
    x = tx.truncated_normal(COUNT, 2, 3, seed=4).numpy()
    shares = (1 + erf((x - 2) / 3 / math.sqrt(2)) / math.erf(math.sqrt(2))) / 2
    assert_allclose(shares, tx.random_uniform(COUNT, seed=4), atol=2e-6)
    assert np.abs(x - 2).max() <= 6


@pytest.mark.parametrize(
    ("alpha", "cdf"),
    [
        (0.5, lambda x: erf(np.sqrt(x))),
        (1, lambda x: 1 - np.exp(-x)),
        (3, lambda x: 1 - np.exp(-x) * (1 + x + x * x / 2)),
        (1e6, lambda x: (1 + erf((x - 1e6) / math.sqrt(2e6))) / 2),
    ],
)
def test_gamma(alpha, cdf, backend):
    assert_distributed(tx.random_gamma(COUNT, alpha, 4, seed=5), lambda x: cdf(4 * x))


def test_multinomial_rows_are_independent(backend):
    chances = np.array([[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]])
    first, second = tx.multinomial(np.log(chances), COUNT, seed=1).numpy()
    pairs = np.bincount(3 * first + second).reshape(3, 3) / COUNT
    assert_allclose(pairs, np.outer(*chances), atol=2.5 / math.sqrt(COUNT))


def test_multinomial_over_a_million_classes(backend):
    weights = np.random.default_rng(0).random(10**6) * (np.arange(10**6) % 3 == 1)
    samples = tx.multinomial(weights, COUNT, seed=2, normalized=True)
    assert weights[samples.numpy()].all()
    assert_distributed(samples, lambda x: np.cumsum(weights)[x.astype(int)] / weights.sum())


def test_multinomial_takes_the_fractional_seeds_of_tfjs():
    def draw(seed):
        attrs = {"num_samples": 64, "seed": seed, "normalized": False}
        return tx.run_kernel("Multinomial", {"logits": [[0.0, 0.0]]}, attrs).tolist()

    assert draw(0.25) == draw(0.25) != draw(0.5)


def test_the_statistical_check_notices_bad_samples():
    logits = np.array([-np.inf, 0, 1, 2])
    fair, skewed = (tx.multinomial(logits * t, 8000, seed=1).numpy() for t in (1, 0.7))
    assert Frequencies().objection(Multinomial(8000), [logits], [fair]) is None
    for samples in (skewed, np.append(fair[1:], 0), np.sort(fair), fair + 1):
        assert Frequencies().objection(Multinomial(8000), [logits], [samples])


def test_dropout(backend):
    x = tx.ones((500, 100))
    y, pullback = tx.vjp(lambda x: tx.dropout(x, 0.2), x)
    assert np.unique(y).tolist() == [0, 1.25]
    assert np.mean(y.numpy() == 0) == pytest.approx(0.2, abs=0.012)
    assert_array_equal(pullback(x)[0], y)
    rows = tx.dropout(x * np.inf, 0.5, (None, 1), seed=6).numpy()
    assert (rows == rows[:, :1]).all() and np.unique(rows).tolist() == [0, np.inf]
    assert_array_equal(tx.dropout(x, 0), x)


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_gives_the_same_everywhere(name, backend):
    draw = DRAWS[name]
    with tx.backend("cpu"):
        want = draw(seed=7).numpy()
    rounding = 1e-5 if name in ("normal", "truncated", "gamma") else 0
    for function in (draw, replayed := tx.jit(draw), replayed):
        assert_allclose(function(seed=7), want, rtol=rounding, atol=rounding)
    assert not np.array_equal(draw(seed=7 + 2**32), want)


@pytest.mark.parametrize("name", DRAWS)
def test_without_a_seed_each_replay_draws_anew(name, backend):
    def twice():
        return DRAWS[name](), DRAWS[name]()

    runs = []
    for function in (twice, tx.jit(twice)):
        tx.set_seed(8)
        runs.append(np.array([y.numpy().ravel() for _ in range(2) for y in function()]))
    tx.set_seed(None)
    assert len(np.unique(runs[1], axis=0)) == 4
    assert_allclose(*runs, rtol=1e-5, atol=1e-5)


def test_threads_share_one_sequence():
    def draw(_):
        with tx.backend("cpu"):
            return tx.random_uniform(2).tolist()

    tx.set_seed(9)
    alone = sorted(map(draw, range(200)))
    tx.set_seed(9)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(draw, range(200))) == alone
    tx.set_seed(None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.random_uniform(2, 1, 0), "minval <= maxval"),
        (lambda: tx.random_uniform(2, seed=0.5), "integer"),
        (lambda: tx.random_uniform_int(2, 3, 3), "minval < maxval"),
        (lambda: tx.random_normal(2, stddev=-1), "stddev"),
        (lambda: tx.random_normal(-2), "negative length"),
        (lambda: tx.random_gamma(2, 0), "positive"),
        (lambda: tx.dropout([1.0], 1), "rate"),
        (lambda: tx.dropout([1.0], 0.5, [3]), "noise_shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
