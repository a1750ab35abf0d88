// Instances of a template that differ only in their types, and so are folded.
volatile long sink;

template <typename Item> struct Box {
    __attribute__((noinline)) Item next(Item item)
    {
        for (long i = 0; i < 20000000; i++)
            sink = sink * 3 + 1;
        return item + 1;
    }
};

Box<int> signed_box;
Box<unsigned> unsigned_box;

int main(int argc, char **)
{
    sink = argc > 5 ? signed_box.next(argc) : 0;
    sink = unsigned_box.next(3999999999U + argc);
}
