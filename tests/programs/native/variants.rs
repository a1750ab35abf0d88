// Generic functions, and enums with a tag of their own, with a niche, and within a struct.
#![allow(dead_code)]

enum Shape {
    Dot,
    Circle(u32),
    Frame { width: i16, height: u64 },
}

struct Drawing {
    layer: u8,
    shape: Shape,
    visible: Option<bool>,
    next: Option<&'static u32>,
}

trait Priced {
    fn price(&self, count: u32) -> u32;
}

struct Cart<T>(T);

fn keep<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

impl<T> Priced for Cart<T> {
    fn price(&self, count: u32) -> u32 {
        keep(count)
    }
}

fn weigh<T>(count: u32) -> u32 {
    keep(count) + std::mem::size_of::<T>() as u32
}

fn draw(drawing: &Drawing) -> u8 {
    keep(drawing.layer)
}

fn main() {
    weigh::<u8>(1);
    weigh::<fn(u8) -> String>(2);
    Cart(1u8).price(3);
    draw(&Drawing { layer: 1, shape: Shape::Dot, visible: None, next: None });
    draw(&Drawing { layer: 2, shape: Shape::Circle(9), visible: Some(false), next: Some(&5) });
    let shape = Shape::Frame { width: -3, height: 1 << 40 };
    draw(&Drawing { layer: 3, shape, visible: Some(true), next: None });
}
