def seeds():
    yield b"./shop:checkout whole.next->text parts.bits *whole.next &parts.real if index > 7"
    yield b"a:shop::Cart<int>::add(int, char *)%return $args $locals $duration whole.numbers[index]"
    yield b"a:src/cart.c:42 ((struct node *)%rdi)[-3].last (unsigned long)0x10 (bool)parts.next"
    yield b"usdt:node:node:gc__start parts.numbers[2], (const char **)whole.text"
