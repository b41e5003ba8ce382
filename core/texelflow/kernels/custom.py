"""The short way for a user to add a kernel."""

from typing import Any, ClassVar

from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, broadcast_shapes


class Elementwise(Kernel, abstract=True):
    """A float32 function of inputs that broadcast. Run it with `tx.extend.apply`.

    A subclass names its `inputs` (by default just x), annotates any float attributes, and writes
    `numpy`, `glsl` and, if it has one, `gradient`.
    """

    traits = Trait.ELEMENTWISE
    #: Its last function takes a vec4 for each input and then each attribute, and returns a vec4.
    #: It may call the shader library, such as op_exp and select.
    glsl: ClassVar[str] = ""

    def numpy(self, *args: Any, **kwargs: Any) -> Any:
        """From an array for each input to the result, in the inputs' own precision."""
        raise NotImplementedError

    def gradient(self, *args: Any, **kwargs: Any) -> Any:
        """From the tensors dy, y and each input to dy times the slope; a tuple for several."""
        raise NotImplementedError

    @property
    def has_gradient(self) -> bool:
        return type(self).gradient is not Elementwise.gradient

    def infer(self, *inputs: Spec) -> Spec:
        return Spec(broadcast_shapes(*(x.require("float32").shape for x in inputs)), "float32")
