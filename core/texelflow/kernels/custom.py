"""The short ways for a user to add a kernel."""

import operator
from typing import Any, ClassVar

from texelflow._base.dtypes import DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, broadcast_shapes, checked_shape

#: Those that GLSL has a type for.
_SHADER_DTYPES: tuple[DType, ...] = ("float32", "int32", "bool")
#: GL promises 16 texture units, and the device keeps one.
_MOST_INPUTS = 15


class _Custom(Kernel, abstract=True):
    """GLSL with a twin in numpy, which runs where the GLSL cannot."""

    glsl: ClassVar[str] = ""

    def numpy(self, *args: Any, **kwargs: Any) -> Any:
        """From a read-only array for each input to the result, in the inputs' own precision."""
        raise NotImplementedError(
            f"{self.name} has no numpy method, which cpu, an export and a check all need"
        )

    def gradient(self, *args: Any, **kwargs: Any) -> Any:
        """From the tensors dy, y and each input to the input's cotangent; a tuple for several."""
        raise NotImplementedError

    @property
    def has_gradient(self) -> bool:
        return type(self).gradient is not _Custom.gradient


class Elementwise(_Custom, abstract=True):
    """A float32 function of inputs that broadcast. Run it with `tx.extend.apply`.

    A subclass names its `inputs` (by default just x), annotates any float attributes, and writes
    `numpy`, `glsl` and, if it has one, `gradient`, which is dy times the slope.

    The last function in `glsl` takes a vec4 for each input and then each attribute, and returns a
    vec4. It may call the shader library, such as op_exp and select.
    """

    traits = Trait.ELEMENTWISE

    def infer(self, *inputs: Spec) -> Spec:
        return Spec(broadcast_shapes(*(x.require("float32").shape for x in inputs)), "float32")


class ShaderKernel(_Custom, abstract=True):
    """A function that may read any element of its inputs. Run it with `tx.extend.apply`.

    A subclass names its `inputs` (by default just x), annotates any attributes, and writes `glsl`,
    `numpy` and, where it needs them, `output`, `gradient` and `loop_steps`.

    The last function in `glsl` takes an int for each axis of the output, and returns the float, int
    or bool there. It reads an input x as `x(i, j)`, which is 0 out of range, as `x_edge(i, j)` or
    as `x_wrap(i, j)`. `x_shape[axis]`, `out_shape[axis]` and each attribute are uniforms.
    """

    def output(self, *args: Any, **kwargs: Any) -> Spec:
        """From a Spec for each input to the result's, by default the first. Raise to refuse."""
        if not args:
            raise TypeError("a kernel without inputs needs an `output` method")
        first: Spec = args[0]
        return first

    def loop_steps(self, *args: Any, **kwargs: Any) -> int | None:
        """From a Spec for each input to about how many loop steps one element takes.

        Draws are cut by it, so that none outlasts a watchdog. None leaves it to a guess.
        """
        return None

    def infer(self, *inputs: Spec) -> Spec:
        if len(self.inputs) > _MOST_INPUTS or not all(map(str.isidentifier, self.inputs)):
            raise ValueError(f"`inputs` takes up to {_MOST_INPUTS} plain names, got {self.inputs}")
        y = self.output(*(x.require(*_SHADER_DTYPES) for x in inputs))
        # `tx.float32` equals its name, but is no key to the tables of dtypes.
        names = [name for name in _SHADER_DTYPES if isinstance(y, Spec) and y.dtype == name]
        if not names:
            raise TypeError(
                f"`output` must return a Spec(shape, dtype) of one of {_SHADER_DTYPES}, got {y!r}"
            )
        return Spec(checked_shape(tuple(map(operator.index, y.shape))), names[0])
