// Exceptions pass through a function whose return is probed.
#include <cstdio>
#include <stdexcept>

extern "C" __attribute__((noipa)) int risky(int n)
{
    if (n % 2)
        throw std::runtime_error("odd");
    return n * 10;
}

extern "C" __attribute__((noipa)) int careful(int n)
{
    try {
        return risky(n) + 1;
    } catch (const std::exception &) {
        return -n;
    }
}

int main()
{
    for (int n = 0; n < 4; n++)
        std::printf("%d\n", careful(n));
}
