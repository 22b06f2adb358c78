//! The arrays that indexes are made of, which are built in memory or mapped from a file.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrow::buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

use crate::{BLOCK_BYTES, Blocks};

/// What a read of a damaged block unwinds with. That keeps a `Result` out of every inner loop.
struct Damaged;

/// Runs `work`, and again each time that it meets a damaged block. It must use no array of [`Blocks`]
/// that are known to be damaged.
pub fn past_damage<T>(mut work: impl FnMut() -> T) -> T {
    loop {
        match catch_unwind(AssertUnwindSafe(&mut work)) {
            Ok(outcome) => return outcome,
            Err(payload) if payload.is::<Damaged>() => {}
            Err(payload) => resume_unwind(payload),
        }
    }
}

/// An array of numbers. A mapped one gives out only values that have been verified.
#[derive(Debug)]
pub struct Flat<T: ArrowNativeType> {
    values: ScalarBuffer<T>,
    is_verified: AtomicBool,
    blocks: Option<Arc<Blocks>>,
    /// Blocks asked for so far. Once that is as many as it has, all are verified and the asking ends.
    asked: AtomicUsize,
}

impl<T: ArrowNativeType> From<Vec<T>> for Flat<T> {
    fn from(values: Vec<T>) -> Self {
        Self { values: values.into(), is_verified: true.into(), blocks: None, asked: 0.into() }
    }
}

impl<T: ArrowNativeType> FromIterator<T> for Flat<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<T: ArrowNativeType> Flat<T> {
    /// The number of values.
    #[inline]
    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// Some values. If they are damaged, this unwinds to [`past_damage`].
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> &[T] {
        let values = &self.values[range];
        if !self.is_verified.load(Relaxed) {
            self.require_sound(values);
        }
        values
    }

    /// One value, as [`Self::slice`] gives it.
    #[inline]
    pub fn at(&self, place: usize) -> T {
        self.slice(place..place + 1)[0]
    }

    /// Every value, as [`Self::slice`] gives them.
    pub fn all(&self) -> &[T] {
        self.slice(0..self.count())
    }

    /// Some values, or `None` if they are damaged.
    #[inline]
    pub(crate) fn get(&self, range: Range<usize>) -> Option<&[T]> {
        Some(&self.values[range]).filter(|values| self.blocks.as_ref().is_none_or(|it| it.verify(values)))
    }

    /// The whole of a matrix, of which only some ascending rows may be used. `None` if they are damaged.
    #[inline(always)]
    pub(crate) fn with_rows(&self, rows: &[u32], width: usize) -> Option<&[T]> {
        let span = |first: u32, last: u32| self.get(first as usize * width..(last as usize + 1) * width);
        let is_sound = match *rows {
            _ if self.is_verified.load(Relaxed) => true,
            [first, .., last]
                if (last - first) as usize * width * size_of::<T>() <= rows.len() * BLOCK_BYTES =>
            {
                span(first, last).is_some()
            }
            _ => rows.iter().all(|&row| span(row, row).is_some()),
        };
        is_sound.then_some(&self.values)
    }

    /// A copy that starts on a cache line.
    pub(crate) fn aligned(values: &[T]) -> Self {
        Self { values: Buffer::from_slice_ref(values).into(), ..Vec::new().into() }
    }

    /// Its bytes, for storing.
    pub fn buffer(&self) -> Buffer {
        self.all();
        self.values.inner().clone()
    }

    #[cold]
    fn require_sound(&self, values: &[T]) {
        let asked = self.asked.load(Relaxed) + 1 + size_of_val(values) / BLOCK_BYTES;
        self.asked.store(asked, Relaxed);
        let is_whole = asked * BLOCK_BYTES >= self.values.inner().len();
        if !self.blocks.as_ref().is_none_or(|it| it.verify(if is_whole { &self.values } else { values })) {
            resume_unwind(Box::new(Damaged));
        }
        if is_whole {
            self.is_verified.store(true, Relaxed);
        }
    }
}

/// The buffers of one stored structure, to be taken in the order of [`Storable::buffers`].
pub struct Buffers<'a> {
    blocks: &'a Arc<Blocks>,
    ranges: std::slice::Iter<'a, Range<usize>>,
}

impl<'a> Buffers<'a> {
    /// Each range is a buffer, aligned for its type.
    pub fn new(blocks: &'a Arc<Blocks>, ranges: &'a [Range<usize>]) -> Self {
        Self { blocks, ranges: ranges.iter() }
    }

    /// The next buffer, which is verified as it is read.
    pub fn lazy<T: ArrowNativeType>(&mut self) -> Option<Flat<T>> {
        let range = self.ranges.next()?;
        let values = self.blocks.data().slice_with_length(range.start, range.len()).into();
        Some(Flat { values, is_verified: false.into(), blocks: Some(self.blocks.clone()), asked: 0.into() })
    }

    /// The next buffer, or `None` if any of it is damaged.
    pub fn verified<T: ArrowNativeType>(&mut self) -> Option<ScalarBuffer<T>> {
        self.lazy().map(|flat| flat.values).filter(|values| self.blocks.verify(values))
    }

    /// The next buffer, which holds a few numbers.
    pub fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        self.verified::<u64>()?[..].try_into().ok()
    }
}

/// A structure that can be written as buffers, and mapped from them.
pub trait Storable: Sized {
    /// What to write.
    fn buffers(&self) -> Vec<Buffer>;

    /// `None` if a buffer that it reads at once is damaged.
    fn from_buffers(buffers: &mut Buffers) -> Option<Self>;
}

impl Storable for BooleanBuffer {
    fn buffers(&self) -> Vec<Buffer> {
        vec![Buffer::from_vec(vec![self.len() as u64]), self.sliced()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [length] = buffers.numbers()?;
        Some(Self::new(buffers.verified::<u8>()?.into_inner(), 0, length as usize))
    }
}
