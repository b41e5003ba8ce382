"""Kernels as a user would write them, each with inputs to check it on."""

import inspect
import re

import numpy as np

from texelflow.extend import Elementwise, ShaderKernel, Spec, apply

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


class Smear(ShaderKernel):
    """A stencil, whose gradient is the same stencil the other way round."""

    weights: tuple[float, ...]
    way: int = 1

    glsl = """
    float smear(int row, int column) {
        float total = 0.0;
        for (int i = 0; i < weights.length(); i++)
            total += weights[i] * x(row + way * i, column - way * i);
        return total;
    }
    """

    def numpy(self, x):
        n, (rows, columns) = len(self.weights), x.shape
        padded = np.pad(x, n)
        return sum(
            weight * padded[n + self.way * i :, n - self.way * i :][:rows, :columns]
            for i, weight in enumerate(self.weights)
        )

    def gradient(self, dy, y, x):
        return apply(self.replace(way=-self.way), dy)


class Warp(ShaderKernel):
    """Five axes, integer and bool inputs, one of no axes, and all three ways to read."""

    inputs = ("image", "moves", "wraps", "gain")
    flipped: bool = False

    glsl = """
    float warp(int a, int b, int c, int y, int x) {
        if (flipped) a = out_shape[0] - 1 - a;
        int down = y + moves(y, x, 0), across = x + moves(y, x, 1);
        float far = wraps(x) ? image_wrap(a, b + 1, c, down, across)
                             : image_edge(a, b + 1, c, down, across);
        return gain() * far + image(a, b - 1, c + 1, y, x);
    }
    """

    def output(self, image, moves, wraps, gain):
        return image.with_shape((*image.shape[:3], *moves.shape[:2]))

    def numpy(self, image, moves, wraps, gain):
        image = image[::-1] if self.flipped else image
        a, b, c, y, x = np.indices((*image.shape[:3], *moves.shape[:2]))
        far = (a, b + 1, c, y + moves[..., 0], x + moves[..., 1])
        wrapped, edged = (
            image.flat[np.ravel_multi_index(far, image.shape, mode)] for mode in ("wrap", "clip")
        )
        return (
            gain * np.where(wraps, wrapped, edged)
            + np.pad(image, 9)[a + 9, b + 8, c + 10, y + 9, x + 9]
        )


class Pull(ShaderKernel):
    """An n-body step's accelerations."""

    inputs = ("places", "masses")
    softening: float = 0.1

    glsl = """
    vec3 place(int i) { return vec3(places(i, 0), places(i, 1), places(i, 2)); }
    float pull(int body, int axis) {
        vec3 here = place(body), total = vec3(0.0);
        int count = places_shape[0];
        for (int other = 0; other < count; other++) {
            vec3 way = place(other) - here;
            total += masses(other) * way * op_pow(dot(way, way) + softening, -1.5);
        }
        return total[axis];
    }
    """

    def numpy(self, places, masses):
        ways = places[None] - places[:, None]
        pulls = masses * ((ways**2).sum(-1) + self.softening) ** -1.5
        return (ways * pulls[..., None]).sum(1)


class Multiples(ShaderKernel):
    """No input, and a bool result."""

    inputs = ()
    count: int
    factor: int

    glsl = "bool multiple(int i) { return op_mod(i - 5, factor) == 0; }"

    def output(self):
        return Spec((self.count,), "bool")

    def numpy(self):
        return (np.arange(self.count) - 5) % self.factor == 0


class Clashing(ShaderKernel):
    """Every name is also one of the library's, of the generated code, of GLSL's or a swizzle."""

    inputs = ("T", "input", "x")
    length: float = 2.0
    r: float = 3.0
    idle: int = 4
    lambda_: float = 0.5
    select: float = 0.25
    mode: str = "only for the twin"

    glsl = """
    /* A block comment with a brace {, for (;;) and "déjà vu". */
    #define lane(shift) \\
        (shift + 1)
    #define READ input
    struct Pair { float r, S; };  // Not the attribute.
    const float pi = 3.0, INFINITY = 7.0;
    const int TILE[2] = int[2](1, 2);
    float quotient(float a);
    float in_range(float NAN) { return quotient(NAN) * select; } float quotient(float a)
    {
    #if 1
        return a / 2.0;
    #endif
    };
    float select(int at)
    {
        float LANES = length(vec2(length, 0.0).rg), runtime_zero = PI, x = x(at);
        Pair tile = Pair(r, lambda_);
        return T(lane(at)) + READ(at) * tile.r + in_range(x) * tile.S + LANES
            + float(idle * TILE[1]) + INFINITY + pi + runtime_zero;
    }
    """

    def numpy(self, T, input, x):
        return np.append(T[1:], 0) + input * 3 + x / 16 + 2 + 8 + 7 + 3 + np.pi


class Counting(ShaderKernel):
    """Takes as many steps as its input says."""

    glsl = """
    int counting(int i) {
        int steps = 0;
        for (float n = 0.0; n != float(x(i)); n += 1.0) steps++;
        return steps;
    }
    """

    def numpy(self, x):
        return x


class Misspelt(ShaderKernel):
    glsl = """
    // Blank lines and comments count.

    float fine(int i) { return x(i); }
    float misspelt(int i) {
        float twice = 2.0
            * fine(i);
        return twice + fine(j);  // j is not i
    }
    """

    def numpy(self, x):
        return x


class Swizzled(Elementwise):
    glsl = """
    vec4 swizzled(vec4 x) {
        return x.k;
    }
    """

    def numpy(self, x):
        return x


def where(kind, line, text):
    """A pattern for how an error names a line of the kernel's GLSL, with a reason below it."""
    lines, first = inspect.getsourcelines(kind)
    [number] = [first + i for i, each in enumerate(lines) if text in each]
    return re.escape(f"{kind.name}.glsl, line {line} (shader_kernels.py:{number}): {text}\n    ")


MISTAKES = [
    (Misspelt(), where(Misspelt, 7, "return twice + fine(j);  // j is not i") + ".*[`']j'"),
    (Swizzled(), where(Swizzled, 2, "return x.k;") + ".*[`']k'"),
]
CALLS = [
    (Smear((0.5, -1.0, 2.0)), normal(6, 7)),
    (
        Warp(flipped=True),
        normal(2, 3, 2, 5, 6),
        RANDOM.integers(-20, 20, (3, 7, 2)),
        RANDOM.random(7) < 0.5,
        np.float32(1.5),
    ),
    (Pull(), normal(13, 3), RANDOM.random(13)),
    (Multiples(11, 3),),
    (Clashing(), normal(5), normal(5), normal(5)),
]
