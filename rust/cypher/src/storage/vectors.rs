//! Full vectors, read where they lie: in memory, or in a mapped data file.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use mmkg_kernels::{Vectors, prefetch};

use super::Table;
use super::gather::{ROWS_PER_REQUEST, WIDE_ROW_BYTES};
use super::parts::part_of;
use super::payloads::Payloads;

const LARGE_REQUEST_ROWS: usize = 256;

enum Holder {
    Array(Vectors),
    File(Arc<Option<Payloads>>),
}

/// Where a vector is: a holder and a place in it. `None` if it is null.
pub(crate) type Place = Option<(u32, u32)>;

/// A vector for each of some rows, none of which has been copied.
#[derive(Default)]
pub(crate) struct VectorRows {
    holders: Vec<Holder>,
    pub places: Vec<Place>,
}

impl VectorRows {
    /// Each row has the vector at its place in `vectors`.
    pub fn new(vectors: Vectors, places: impl Iterator<Item = usize>) -> Self {
        Self {
            holders: vec![Holder::Array(vectors)],
            places: places.map(|at| Some((0, at as u32))).collect(),
        }
    }

    /// Takes over the vectors of `other`, and gives the places that its rows now have.
    pub fn adopt(&mut self, mut other: Self) -> Vec<Place> {
        let before = self.holders.len() as u32;
        self.holders.extend(other.holders);
        other.places.iter_mut().flatten().for_each(|(holder, _)| *holder += before);
        other.places
    }

    /// Asks for a row's vector, if there is such a row, so that it has come when it is read.
    #[inline]
    pub fn prefetch(&self, row: usize) {
        let Some(&Some((holder, at))) = self.places.get(row) else { return };
        match &self.holders[holder as usize] {
            Holder::Array(vectors) => vectors.get(at as usize).map(prefetch),
            Holder::File(file) => {
                Option::as_ref(file).and_then(|it| it.mapped_bytes(at as usize)).map(prefetch)
            }
        };
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<Cow<'_, [f32]>> {
        let (holder, at) = self.places[row]?;
        match &self.holders[holder as usize] {
            Holder::Array(vectors) => vectors.get(at as usize).map(Cow::Borrowed),
            Holder::File(file) => decoded(Option::as_ref(file)?.mapped_bytes(at as usize)?),
        }
    }
}

/// In a page that has nulls, Lance puts a byte before each vector, which is zero unless it is null.
fn decoded(bytes: &[u8]) -> Option<Cow<'_, [f32]>> {
    let (level, numbers) = bytes.as_rchunks();
    // SAFETY: any four bytes are an `f32`.
    level.iter().all(|&it| it == 0).then(|| match unsafe { numbers.as_flattened().align_to() } {
        ([], aligned, []) if cfg!(target_endian = "little") => Cow::Borrowed(aligned),
        _ => numbers.iter().copied().map(f32::from_le_bytes).collect(),
    })
}

impl Table {
    /// The vectors at some rows, which are about to be scored.
    pub(crate) fn vectors(&self, column: usize, rows: &[usize]) -> Result<VectorRows> {
        self.count_scored(column, rows);
        let Some((first, newest)) = self.newest_vectors(column, rows)? else {
            return self.find_vectors(column, rows);
        };
        let older = Vec::from_iter(rows.iter().copied().filter(|&row| row < first));
        let mut found =
            VectorRows::new(Vectors::new(&newest)?, rows.iter().map(|row| row.saturating_sub(first)));
        let places = found.adopt(self.find_vectors(column, &older)?);
        let gaps = found.places.iter_mut().zip(rows).filter(|it| *it.1 < first);
        gaps.zip(places).for_each(|((gap, _), place)| *gap = place);
        Ok(found)
    }

    fn find_vectors(&self, column: usize, rows: &[usize]) -> Result<VectorRows> {
        let mut found = self.mapped_vectors(column, rows)?;
        let missing: Vec<_> =
            rows.iter().zip(&found.places).filter(|it| it.1.is_none()).map(|it| *it.0).collect();
        if missing.is_empty() {
            return Ok(found);
        }
        let (arrays, places) = match self.fields[column].data_type() {
            DataType::FixedSizeList(item, _) | DataType::List(item)
                if item.data_type() == &DataType::Float32 =>
            {
                self.pick(column, &missing)?
            }
            // Other types are converted, so only the wanted rows are read.
            _ => (vec![self.gather(column, &missing)?], (0..missing.len()).map(|at| (0, at)).collect()),
        };
        let holders =
            arrays.iter().map(|array| Vectors::new(array).map(Holder::Array)).collect::<Result<_, _>>()?;
        let places = places.into_iter().map(|(array, at)| Some((array as u32, at as u32))).collect();
        let places = found.adopt(VectorRows { holders, places });
        found.places.iter_mut().filter(|it| it.is_none()).zip(places).for_each(|(gap, place)| *gap = place);
        Ok(found)
    }

    /// Copies of the vectors at some rows, if they can all be mapped.
    pub(super) fn copy_mapped_vectors(&self, column: usize, rows: &[usize]) -> Result<Option<ArrayRef>> {
        let DataType::FixedSizeList(item, size) = self.fields[column].data_type() else { return Ok(None) };
        let found = self.mapped_vectors(column, rows)?;
        if found.places.contains(&None) {
            return Ok(None);
        }
        let (mut numbers, mut is_valid) = (Vec::with_capacity(rows.len() * *size as usize), vec![]);
        for vector in (0..rows.len()).map(|row| found.get(row)) {
            is_valid.push(vector.is_some());
            numbers.extend_from_slice(&vector.unwrap_or_else(|| vec![0.0; *size as usize].into()));
        }
        let (numbers, nulls) = (Arc::new(Float32Array::from(numbers)), NullBuffer::from(is_valid));
        Ok(Some(Arc::new(FixedSizeListArray::try_new(item.clone(), *size, numbers, Some(nulls))?)))
    }

    /// A row that is not mapped has no place.
    pub(super) fn mapped_vectors(&self, column: usize, rows: &[usize]) -> Result<VectorRows> {
        let mut found = VectorRows { holders: vec![], places: vec![None; rows.len()] };
        let of_floats = matches!(self.fields[column].data_type(), DataType::FixedSizeList(item, _) if item.data_type() == &DataType::Float32);
        if !of_floats || self.row_bytes(column) < WIDE_ROW_BYTES {
            return Ok(found);
        }
        // Locating a part that has no file costs as much as several requests for a few rows. So it waits
        // for those, and each then locates only one part, so that no query pays for many.
        let is_large = rows.len() >= LARGE_REQUEST_ROWS;
        let mut may_locate = rows.len().div_ceil(LARGE_REQUEST_ROWS);
        let is_due = |row| {
            is_large
                || self.segments[self.segment_of(row)][column].requested.load(Relaxed) >= 3 * ROWS_PER_REQUEST
        };
        let mut files = vec![None; self.payloads.len()];
        for (place, &row) in found.places.iter_mut().zip(rows) {
            let number = part_of(&self.payloads, row);
            let part = &self.payloads[number];
            let is_known = || part.is_stored() || part[column].get().is_some();
            if files[number].is_none() && (is_known() || may_locate > 0 && is_due(row)) {
                may_locate -= usize::from(!is_known());
                let file = self.load_payloads(number, column)?;
                files[number] = Some((found.holders.len() as u32, file.clone()));
                found.holders.push(Holder::File(file));
            }
            let at = row - part.rows.start;
            if let Some((holder, file)) = &files[number]
                && let Some(file) = Option::as_ref(file)
                && file.range(at)?.is_some()
            {
                *place = Some((*holder, at as u32));
            }
        }
        Ok(found)
    }
}
