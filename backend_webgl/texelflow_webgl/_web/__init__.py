"""WebGL 2: the JavaScript runtime, the `browser` backend and export."""
