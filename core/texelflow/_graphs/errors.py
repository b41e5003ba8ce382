"""What goes wrong with a model, and how an error comes to name its node."""


class ModelError(ValueError):
    """A model file is damaged, or uses something unsupported."""


class IterationLimitError(RuntimeError):
    """The loops of a graph model ran more often than its `max_iterations`."""


def naming(error: Exception, where: object) -> Exception:
    """The error, with `where` before its message."""
    message = f"{where}: {error}"
    if isinstance(error, AttributeError | KeyError | ArithmeticError):
        # A node whose inputs or attributes are of the wrong kind.
        return ValueError(message).with_traceback(error.__traceback__)
    if type(error).__str__ is BaseException.__str__:
        error.args = (message,)
        return error
    kinds = (MemoryError, IndexError, TypeError, ValueError)
    kind = next((kind for kind in kinds if isinstance(error, kind)), None)
    return error if kind is None else kind(message).with_traceback(error.__traceback__)
