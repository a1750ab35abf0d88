// Spins in a trait's method, through an inlined function.

// Debian 12's rustc has none in its library.
#[inline(always)]
fn black_box(value: u64) -> u64 {
    unsafe { std::ptr::read_volatile(&value) }
}

mod shop {
    pub struct Cart;

    pub trait Total {
        fn total(&self, count: u64) -> u64;
    }

    #[inline(always)]
    fn add(count: u64) -> u64 {
        let mut sum = 0u64;
        for price in 0..count {
            sum = super::black_box(sum.wrapping_add(price));
        }
        sum
    }

    impl Total for Cart {
        #[inline(never)]
        fn total(&self, count: u64) -> u64 {
            add(count)
        }
    }
}

fn main() {
    black_box(shop::Total::total(&shop::Cart, black_box(100_000_000)));
}
