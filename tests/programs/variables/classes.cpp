// Classes, references, templates and a lambda.

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

static volatile long sink;

namespace shop
{

int opened = 11;

enum class Size : unsigned char {
    small = 1,
    large = 200
};

struct Named {
    const char *name;
};

struct Counted {
    int count;
};

struct Owner {
    long id;
    KEEP explicit Owner(long value) : id(value)
    {
    }
    KEEP Owner(const Owner &other) : id(other.id)
    {
        sink = id;
    }
    KEEP ~Owner()
    {
        sink = id;
    }
};

struct Holder {
    Owner owner;
};

class Cart : public Named, public Counted
{
  public:
    static int limit;
    Size size = Size::large;
    long sum = 0;

    KEEP long add(int price)
    {
        sum += price;
        count++;
        return sum;
    }

    KEEP long add(const Counted &other, long &&extra)
    {
        sum += other.count + extra;
        return sum;
    }

    KEEP bool operator<(const Cart &other) const
    {
        return sum < other.sum;
    }
};

int Cart::limit = 99;

template <typename T> KEEP T twice(T value)
{
    T result = value + value;
    sink = static_cast<long>(result);
    return result;
}

KEEP Owner transfer(Holder from, int fee)
{
    sink = from.owner.id + fee;
    return Owner(from.owner.id - fee);
}

} // namespace shop

namespace other
{
int opened = 22;
}

int main(int argc, char **)
{
    shop::Cart cart, empty;
    cart.name = empty.name = "basket";
    cart.count = empty.count = argc;
    cart.add(argc + 29);
    cart.add(shop::Counted{argc + 4}, argc + 6L);
    sink = empty < cart;
    sink = shop::twice(argc + 20) + shop::twice(argc * -4L);
    shop::Holder holder{shop::Owner(argc + 499)};
    sink = shop::transfer(holder, argc + 2).id;
    int base = argc * 100;
    auto shifted = [&base, argc](int by) KEEP {
        int moved = base + by * argc;
        sink = moved;
        sink = 0; // in the lambda
        return moved;
    };
    sink = shifted(argc + 1) + other::opened + shop::opened + shop::Cart::limit;
    sink = 1; // after the lambda
}
