//! Elements in the order in which their vectors' codes are read.

use arrow::array::{Array, AsArray, UInt32Array, UInt64Array};
use arrow::compute::{SortOptions, sort_to_indices, take};
use datafusion::error::Result;
use mmkg_kernels::{Bounds, Candidates, Direction, Measure, Segment};

use super::Property;
use crate::storage::element;

/// Fewer rows than this are scored sooner than a query is made ready for their codes.
pub const FEWEST_CODED_ROWS: usize = 32;

/// Those of some elements that are not null, ascending.
pub struct CodedElements {
    sorted: UInt64Array,
    /// Where each stood, if they had to be moved.
    places: Option<UInt32Array>,
    rows: usize,
}

impl CodedElements {
    pub fn new(elements: UInt64Array) -> Result<Self> {
        let values = elements.values();
        if elements.null_count() == 0
            && values.iter().zip(values.iter().skip(1)).fold(true, |all, (a, b)| all & (a <= b))
        {
            return Ok(Self::ascending(elements));
        }
        let nulls_last = SortOptions { descending: false, nulls_first: false };
        let places = sort_to_indices(&elements, Some(nulls_last), None)?;
        let places = places.slice(0, elements.len() - elements.null_count());
        let sorted = take(&elements, &places, None)?.as_primitive().clone();
        Ok(Self { sorted, places: Some(places), rows: elements.len() })
    }

    /// Elements that are known to ascend.
    pub fn ascending(sorted: UInt64Array) -> Self {
        Self { rows: sorted.len(), sorted, places: None }
    }

    /// Where the element at a position in this order stood.
    #[inline]
    fn place(&self, position: usize) -> usize {
        self.places.as_ref().map_or(position, |places| places.value(position) as usize)
    }

    /// The stretches whose vectors have codes of some dimension.
    pub fn segments(&self, property: &Property, fits: impl Fn(usize) -> bool) -> Result<Vec<Segment<'_>>> {
        let (elements, mut segments) = (self.sorted.values(), vec![]);
        for (table, column) in property.columns.iter().filter(|_| elements.len() >= FEWEST_CODED_ROWS) {
            if table.data.coded_dimension(*column).is_some_and(&fits) {
                let [origin, end] = [0, 1].map(|next| element(table.number + next, 0));
                let [first, last] = [origin, end].map(|limit| elements.partition_point(|&it| it < limit));
                segments.extend(table.data.segments(*column, (&elements[first..last], origin), first)?);
            }
        }
        segments.sort_by_key(|segment| segment.first);
        Ok(segments)
    }

    /// For each element in their first order, which of some segments has its code, and at which row.
    pub fn places_in(&self, segments: &[Segment]) -> Vec<Option<(u32, u32)>> {
        let mut places = vec![None; self.rows];
        for (number, segment) in (0..).zip(segments) {
            for (position, row) in (segment.first..).zip(segment.rows) {
                places[self.place(position)] = Some((number, (row - segment.origin) as u32));
            }
        }
        places
    }

    fn segments_for(&self, property: &Property, queries: &[Direction]) -> Result<Vec<Segment<'_>>> {
        self.segments(property, |dimension| queries.iter().all(|query| query.dimension() == dimension))
    }

    /// Keeps the elements that no segment has.
    fn keep_uncoded(&self, segments: &[Segment], candidates: &mut Candidates) {
        let ends = [0].into_iter().chain(segments.iter().map(|it| it.first + it.rows.len()));
        let starts = segments.iter().map(|it| it.first).chain([self.sorted.len()]);
        ends.zip(starts)
            .flat_map(|(end, start)| end..start)
            .for_each(|at| candidates.offer(at, Bounds::UNKNOWN));
    }

    /// Offers the elements to each query's candidates.
    pub fn search(
        &self,
        property: &Property,
        queries: &[Direction],
        mut candidates: Vec<Candidates>,
    ) -> Result<Vec<Candidates>> {
        let segments = self.segments_for(property, queries)?;
        candidates.iter_mut().for_each(|candidates| self.keep_uncoded(&segments, candidates));
        Ok(mmkg_kernels::search(&segments, queries, candidates)?)
    }

    /// The elements above a floor, which `floor_of` sets from where some likely ones stood and the least
    /// that each scores. There is one of those for each of about so many `stretches`.
    pub fn search_from_leaders(
        &self,
        property: &Property,
        query: &Direction,
        stretches: usize,
        floor_of: impl FnOnce(Vec<(usize, f64)>) -> Result<f64>,
    ) -> Result<Candidates> {
        let segments = self.segments_for(property, std::slice::from_ref(query))?;
        mmkg_kernels::search_from_leaders(&segments, query, stretches, |leaders| {
            let leaders = leaders.into_iter().map(|(position, least)| (self.place(position), least.into()));
            let mut candidates = Candidates::above(floor_of(leaders.collect())?);
            self.keep_uncoded(&segments, &mut candidates);
            Ok(candidates)
        })
    }

    /// Where the elements that may still matter stood, ascending. `None` if any of them may.
    pub fn remaining(&self, candidates: &mut Candidates) -> Option<Vec<u32>> {
        let mut remaining = candidates.take_remaining()?;
        remaining.iter_mut().for_each(|it| *it = self.place(*it as usize) as u32);
        remaining.sort_unstable();
        Some(remaining)
    }

    /// For each query, the bounds of its measure with each element, in their first order.
    pub fn bounds(
        &self,
        property: &Property,
        queries: &[Direction],
        measures: &[Measure],
    ) -> Result<Vec<Vec<Bounds>>> {
        let mut all: Vec<_> = queries.iter().map(|_| vec![Bounds::UNKNOWN; self.sorted.len()]).collect();
        mmkg_kernels::bound(&self.segments_for(property, queries)?, queries, measures, &mut all)?;
        for bounds in all.iter_mut().filter(|_| self.places.is_some()) {
            let sorted = std::mem::replace(bounds, vec![Bounds::NULL; self.rows]);
            sorted.into_iter().enumerate().for_each(|(position, it)| bounds[self.place(position)] = it);
        }
        Ok(all)
    }
}
