def seeds():
    yield b"-4@%edi 8@-16(%rbp) 4@$5 8@8(%rax,%rdx,8) 8@16+table(%rip) 8f@%xmm1 1@(,%rax,2)"
    yield b"-4@x0 8@[sp, 16] 4@5 8@[x1, x2, lsl 3] 4f@s0 2@[x3]"
    yield bytes.fromhex("f30f1efa 4883ec08 ff24c5 00104000 62f27d487ac6 c5f877 0f8410000000 c3")
