from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.spectral import FFT, IFFT


@GRADIENTS.register(FFT)
def forward(k: FFT, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.ifft(dy) * dy.shape[-1] if dy.size else dy


@GRADIENTS.register(IFFT)
def inverse(k: IFFT, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.fft(dy) * (1 / dy.shape[-1]) if dy.size else dy
