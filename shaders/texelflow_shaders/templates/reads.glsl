// How a ShaderKernel reads its input $x, by an index for each axis.

$kind $plain($parameters) {
    bool inside = $inside;
    $kind found = $kind(${x}_value(inside ? $position : ivec3(0)));
    return inside ? found : $kind(0);
}
$kind $edge($parameters) { return $plain($clamped); }

// With a length of 2 or more, the quotient of any int is in range.
int ${x}_around(int i, int length) { return take_digit(i, max(length, 2)) * int(length > 1); }
$kind $wrap($parameters) { return $plain($wrapped); }
