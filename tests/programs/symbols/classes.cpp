// Spins in a method of a template, through an inlined method and a lambda.
#include <ctime>

namespace shop
{

volatile unsigned long sink;

template <typename Price> struct Cart {
    __attribute__((always_inline)) void add(Price price)
    {
        for (int i = 0; i < 200000; i++)
            sink = sink + price;
    }

    __attribute__((noinline)) Price total(Price price, const char *)
    {
        while (std::clock() < CLOCKS_PER_SEC / 8)
            add(price);
        return price;
    }
};

} // namespace shop

int main(int argc, char **argv)
{
    auto checkout = [&]() __attribute__((noinline))
    {
        return shop::Cart<long>().total(argc, argv[0]) + 1;
    };
    return checkout() == 0;
}
