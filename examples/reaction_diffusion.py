"""Grows a coral pattern from two chemicals, with a stencil in GLSL, and draws it.

    python examples/reaction_diffusion.py [--output coral.png] [--steps 4000] [--backend NAME]

The model is Gray and Scott's. It needs Pillow (pip install 'texelflow[image]').
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import texelflow as tx
from texelflow.extend import ShaderKernel, apply
from texelflow_conformance import check_shader_kernel

STEPS_IN_A_CALL = 20
COLOURS = np.array([(8, 24, 58), (20, 120, 150), (250, 130, 100), (255, 240, 210)])


class React(ShaderKernel):
    """One step of time, on a grid that wraps round. Plane 0 is food, and plane 1 what eats it."""

    inputs = ("grid",)
    feed: float = 0.055
    kill: float = 0.062
    diffusion: tuple[float, float] = (0.2, 0.1)

    glsl = """
    float around(int plane, int y, int x) {
        return grid_wrap(plane, y - 1, x) + grid_wrap(plane, y + 1, x)
             + grid_wrap(plane, y, x - 1) + grid_wrap(plane, y, x + 1);
    }

    float react(int plane, int y, int x) {
        float food = grid(0, y, x), eater = grid(1, y, x);
        float own = plane == 0 ? food : eater, eaten = food * eater * eater;
        float growth = plane == 0 ? feed * (1.0 - food) - eaten : eaten - (feed + kill) * eater;
        return own + growth + diffusion[plane] * (around(plane, y, x) - 4.0 * own);
    }
    """

    def output(self, grid):
        if grid.require("float32", ndim=3).shape[0] != 2:
            raise ValueError("the grid needs two planes")
        return grid

    def numpy(self, grid):
        food, eater = grid
        eaten = food * eater**2
        growth = np.stack([self.feed * (1 - food) - eaten, eaten - (self.feed + self.kill) * eater])
        around = sum(np.roll(grid, way, axis) for way in (1, -1) for axis in (1, 2))
        return (
            grid
            + growth
            + np.array(self.diffusion, grid.dtype)[:, None, None] * (around - 4 * grid)
        )


@tx.jit
def advance(grid):
    for _ in range(STEPS_IN_A_CALL):
        grid = apply(React(), grid)
    return grid


def seeded(side):
    """Food everywhere, and a few spots of what eats it."""
    y, x = np.indices((side, side))
    centres = np.random.default_rng(0).uniform(0, side, (12, 2))
    spots = np.any([np.hypot(y - row, x - column) < 4 for row, column in centres], axis=0)
    return np.stack([1 - 0.5 * spots, 0.25 * spots])


def picture(grid):
    levels = np.linspace(0, 0.4, len(COLOURS))
    channels = [np.interp(grid[1], levels, channel) for channel in COLOURS.T]
    return Image.fromarray(np.stack(channels, -1).astype(np.uint8))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("coral.png"))
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--side", type=int, default=192)
    parser.add_argument("--backend", default="webgl", help="see `texelflow backends`")
    options = parser.parse_args()
    tx.set_backend(options.backend)
    check_shader_kernel(React(), [options.backend], np.random.rand(2, 9, 7))

    grid = tx.tensor(seeded(options.side))
    for _ in range(0, options.steps, STEPS_IN_A_CALL):
        grid = advance(grid)
    picture(grid.numpy()).resize((3 * options.side,) * 2).save(options.output)
    print(f"Wrote {options.output}, using the {tx.get_backend()} backend.")


if __name__ == "__main__":
    main()
