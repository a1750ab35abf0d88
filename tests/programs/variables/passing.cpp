// Classes whose way of being passed is easy to mistake, a thunk, and a function that ends in a
// throw.
#define APART __attribute__((noinline))

volatile int sink, one = 1;

struct Offset {
    int value;
    Offset(int value) : value(value)
    {
    }
    Offset(const Offset &other, int more) : value(other.value + more)
    {
    }
};

struct First {
    virtual void first()
    {
    }
};
struct Second {
    virtual void visit(int)
    {
    }
};
struct Both : First, Second {
    APART void visit(int step) override
    {
        sink = step;
    }
};

struct Guard {
    ~Guard()
    {
        sink = 0;
    }
};
struct Failure {
    Failure()
    {
        sink = 1;
    }
};

APART Offset shift(Offset offset, int by)
{
    return Offset(offset, by);
}

APART int checked(int number)
{
    Guard guard;
    if (number < 0)
        throw Failure();
    return number;
}

int main()
{
    Both both;
    Second *volatile second = &both;
    second->visit(4);
    sink = shift(9 * one, 2 * one).value;
    sink = checked(3 * one);
}
