"""The names that TensorFlow.js 4.22 knows."""

TFJS_LAYERS = frozenset(
    [
        *("Model", "Functional", "Sequential", "InputLayer", "Dense", "Embedding"),
        *("Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose", "Conv3DTranspose"),
        *("DepthwiseConv2D", "SeparableConv2D", "BatchNormalization", "LayerNormalization"),
        *(f"{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2, 3)),
        *(f"Global{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2)),
        *("Activation", "ReLU", "LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "Softmax"),
        *("Dropout", "SpatialDropout1D", "AlphaDropout", "GaussianDropout", "GaussianNoise"),
        *(
            kind + end
            for kind in ("SimpleRNN", "GRU", "LSTM", "ConvLSTM2D")
            for end in ("", "Cell")
        ),
        *("RNN", "StackedRNNCells", "Masking", "Bidirectional", "TimeDistributed"),
        *("Add", "Average", "Multiply", "Maximum", "Minimum", "Concatenate", "Dot"),
        *("Flatten", "Reshape", "Permute", "RepeatVector"),
        *("ZeroPadding2D", "Cropping2D", "UpSampling2D"),
        *("Rescaling", "Resizing", "CenterCrop", "RandomWidth", "CategoryEncoding"),
    ]
)
TFJS_ACTIVATIONS = frozenset(
    [
        *("linear", "relu", "relu6", "elu", "selu", "gelu", "swish", "mish", "tanh"),
        *("sigmoid", "hard_sigmoid", "softplus", "softsign", "softmax", "log_softmax"),
    ]
)
