"""Gradients by a variable that the function assigns to."""

import pytest

import texelflow as tx

plain_and_jitted = pytest.mark.parametrize("transform", [lambda f: f, tx.jit])


def squared_then_cubed(v):
    before = v.value
    v.assign(v * v)
    return v * before


@plain_and_jitted
def test_the_gradient_flows_through_the_assignment(transform):
    v, gradient = tx.Variable(0.0), transform(tx.grad(squared_then_cubed))
    for start in (2.0, 3.0):
        v.assign(start)
        assert (float(gradient(v)), float(v)) == (3 * start**2, start**2)


@plain_and_jitted
def test_so_does_the_gradient_of_the_gradient(transform):
    assert float(transform(tx.grad(tx.grad(squared_then_cubed)))(tx.Variable(2.0))) == 12


@plain_and_jitted
def test_an_outer_gradient_sees_what_an_inner_one_assigned(transform):
    def outer(v):
        tx.grad(squared_then_cubed)(v)
        return v * 5

    assert float(transform(tx.grad(outer))(tx.Variable(2.0))) == 20


@plain_and_jitted
def test_a_step_of_an_optimizer_can_be_differentiated(transform):
    optimizer = tx.optimizers.SGD(0.25)

    def after_a_step(v):
        optimizer.minimize(lambda: v * v, [v])
        return v * v

    assert float(transform(tx.grad(after_a_step))(tx.Variable(4.0))) == 2


def test_another_argument_is_reached_through_the_variable():
    def function(v, x):
        v.assign(x * 2)
        return v * v

    assert [float(g) for g in tx.grad(function, (0, 1))(tx.Variable(1.0), 3.0)] == [0, 24]


def test_reading_an_assigned_constant_warns_only_if_the_result_needs_it():
    v = tx.Variable(3.0, name="reset")
    assert float(tx.grad(lambda v: (v * v, v.assign(1.0), v + 1)[0])(v)) == 6
    with pytest.warns(RuntimeWarning, match="'reset' was read after"):
        assert float(tx.grad(lambda v: v.assign(2.0) or v * v)(v)) == 0
