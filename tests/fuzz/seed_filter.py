def seeds():
    yield b"ret < 0 && dur > 50ms || !ok"
    yield b"(flags & (ONE | HIGH)) && state == TWO && ret == -ENOENT"
    yield b"path ~ '/e[a-z]c/*' && comm != \"t\\x41\\n\" && rate >= 1.5e-3"
    yield b"at.x <= -3 || points[0].name ~ '*a*a*b' || points.x == 0x10"
    yield b"cart->owner == NULL && event ~ 'sys*' && tid != pid"
