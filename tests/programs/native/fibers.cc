// Works in a Boost fiber, under inlined functions to which gcc gives no linkage name.
#include <boost/context/fiber.hpp>
#include <ctime>

__attribute__((noipa)) static void burn()
{
    for (std::clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 10;)
        for (volatile int i = 0; i < 100000; i = i + 1)
            continue;
}

namespace shop
{
namespace
{
struct Till {
    void count()
    {
        burn();
    }
};
} // namespace
} // namespace shop

int main()
{
    boost::context::fiber fiber([](boost::context::fiber &&caller) {
        shop::Till().count();
        return std::move(caller);
    });
    std::move(fiber).resume();
}
