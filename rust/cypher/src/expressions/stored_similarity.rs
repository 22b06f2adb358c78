//! Similarity to the vectors of a table, computed where they lie.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ScalarUDFImpl, Volatility};
use datafusion::physical_expr::PhysicalExpr;
use itertools::{Itertools, izip};
use mmkg_fusion::{Formula, Similarity, as_call};
use mmkg_kernels::{Bounds, Direction, Measure, PairSide, Query, Vectors, bound_pairs, fill_in_parallel};

use super::coded_elements::FEWEST_CODED_ROWS;
use super::{Captured, Closure, CodedElements, Property, rows_of, runs};
use crate::storage::VectorRows;

/// A similarity call that has a stored vector on one side.
pub struct StoredSimilarity<'a> {
    name: &'a str,
    pub formula: Formula,
    pub property: &'a Property,
    pub element: &'a Expr,
    pub query: &'a Expr,
}

impl<'a> StoredSimilarity<'a> {
    /// Of two stored sides, the one bound later in `input` varies faster, so the other serves as the query.
    pub fn of(expr: &'a Expr, input: &DFSchema) -> Option<Self> {
        let place = |expr: &Expr| {
            expr.column_refs().into_iter().filter_map(|it| input.maybe_index_of_column(it)).max()
        };
        let (function, arguments) = as_call::<Similarity>(expr)?;
        let metric = match arguments.get(2) {
            None => None,
            Some(Expr::Literal(metric, _)) => Some(metric),
            Some(_) => return None,
        };
        let formula = function.formula(metric).ok()?;
        let side = |stored: usize| {
            let (property, element) = as_call::<Property>(&arguments[stored])?;
            Some(Self {
                name: function.name(),
                formula,
                property,
                element: &element[0],
                query: &arguments[1 - stored],
            })
        };
        [side(1), side(0)]
            .into_iter()
            .flatten()
            .max_by_key(|side| place(side.element))
            .filter(|_| !expr.is_volatile())
    }

    /// Whether it and another are plain cosines of one stored vector, each with a query that is not stored.
    /// Their sum is then a multiple of one cosine.
    pub fn adds_up_with(&self, other: &Self) -> bool {
        let is_plain = |it: &Self| {
            let Formula { measure, finish } = it.formula;
            (measure, finish(0.0), finish(1.0)) == (Measure::Cosine, 0.0, 1.0)
                && as_call::<Property>(it.query).is_none()
        };
        is_plain(self) && is_plain(other) && (self.property, self.element) == (other.property, other.element)
    }

    /// The same call, scoring the stored vectors where they lie.
    pub fn in_place(&self, input: &DFSchema) -> Result<Expr> {
        let captured = Captured::new([self.element, self.query], input)?;
        let (scorer, name) = (Scorer::new(self, &captured)?, format!("{}_in_place", self.name));
        Ok(Closure::call(
            name,
            captured.arguments(),
            DataType::Float32,
            Volatility::Stable,
            move |arguments, rows| Ok(scorer.exact(&captured.batch(arguments, rows)?)?.into()),
        ))
    }
}

/// The query of a similarity, which is computed once for each run of rows that share it.
#[derive(Debug)]
pub struct Queries {
    vector: Arc<dyn PhysicalExpr>,
    columns: Vec<usize>,
}

impl Queries {
    pub fn new(query: &Expr, captured: &Captured) -> Result<Self> {
        Ok(Self { vector: captured.compile(query)?, columns: captured.places(query)? })
    }

    /// Whether every row of every batch has the same.
    pub fn is_constant(&self) -> bool {
        self.columns.is_empty()
    }

    /// The runs of rows in which none of some queries changes.
    pub fn runs<'a>(
        all: impl IntoIterator<Item = &'a Self>,
        batch: &RecordBatch,
    ) -> Result<Vec<Range<usize>>> {
        let columns = all.into_iter().flat_map(|it| &it.columns).map(|&at| batch.column(at).clone());
        runs(columns, batch.num_rows())
    }

    /// The vector of each run, or one for all of them.
    pub fn of(&self, batch: &RecordBatch, runs: &[Range<usize>]) -> Result<Vectors> {
        let heads = match runs {
            [only] => batch.slice(only.start, 1),
            _ => rows_of(batch, runs.iter().map(|run| run.start))?,
        };
        Ok(Vectors::new(&self.vector.evaluate(&heads)?.to_array(1)?)?)
    }
}

/// A stored vector, ready to be found for the rows of a batch.
#[derive(Debug)]
struct Side {
    property: Property,
    element: Arc<dyn PhysicalExpr>,
}

impl Side {
    fn elements(&self, batch: &RecordBatch) -> Result<UInt64Array> {
        Ok(self.element.evaluate(batch)?.into_array(batch.num_rows())?.as_primitive().clone())
    }

    fn vectors(&self, batch: &RecordBatch) -> Result<VectorRows> {
        self.property.vectors(&self.elements(batch)?)
    }
}

/// A [`StoredSimilarity`] that is ready to run.
#[derive(Debug)]
pub struct Scorer {
    pub formula: Formula,
    stored: Side,
    queries: Queries,
    /// The query, if it is stored too.
    other: Option<Side>,
    /// A second query and its sign, if the bounds are those of a sum of two cosines.
    added: Option<(Queries, f32)>,
}

/// A [`Scorer`]'s queries for the runs of a batch.
struct QueryVectors {
    own: Vectors,
    added: Option<(Vectors, f32)>,
}

impl QueryVectors {
    /// What a run's codes are compared with, and its length if it is a sum. Or else the bounds of all its rows.
    fn direction(&self, run: usize) -> std::result::Result<(Direction, Option<f32>), Bounds> {
        let of = |vectors: &Vectors| {
            Direction::of(vectors.get(run.min(vectors.count() - 1)).ok_or(Bounds::NULL)?)
                .ok_or(Bounds::UNKNOWN)
        };
        let own = of(&self.own)?;
        let Some((added, sign)) = &self.added else { return Ok((own, None)) };
        let (sum, length) = own.plus(*sign, &of(added)?).ok_or(Bounds::UNKNOWN)?;
        Ok((sum, Some(length)))
    }
}

fn are_long(runs: &[Range<usize>], batch: &RecordBatch) -> bool {
    runs.len() * FEWEST_CODED_ROWS <= batch.num_rows()
}

impl Scorer {
    pub fn new(call: &StoredSimilarity, captured: &Captured) -> Result<Self> {
        let side = |property: &Property, element| {
            captured.compile(element).map(|element| Side { property: property.clone(), element })
        };
        Ok(Self {
            formula: call.formula,
            stored: side(call.property, call.element)?,
            queries: Queries::new(call.query, captured)?,
            other: as_call::<Property>(call.query)
                .map(|(property, it)| side(property, &it[0]))
                .transpose()?,
            added: None,
        })
    }

    /// Gives the bounds of its cosine plus `sign` times another, which [`StoredSimilarity::adds_up_with`] it.
    pub fn plus(self, sign: f32, call: &StoredSimilarity, captured: &Captured) -> Result<Self> {
        Ok(Self { added: Some((Queries::new(call.query, captured)?, sign)), ..self })
    }

    fn exact(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let runs = Queries::runs([&self.queries], batch)?;
        let queries = match &self.other {
            Some(other) if !are_long(&runs, batch) => other.vectors(batch)?,
            _ => {
                let vectors = self.queries.of(batch, &runs)?;
                let last = vectors.count() - 1;
                let places =
                    runs.iter().enumerate().flat_map(|(at, run)| run.clone().map(move |_| at.min(last)));
                VectorRows::new(vectors, places)
            }
        };
        let (stored, mut measures) = (self.stored.vectors(batch)?, vec![f64::NAN; batch.num_rows()]);
        let width = (0..batch.num_rows()).find_map(|row| queries.get(row)).map_or(0, |it| it.len());
        fill_in_parallel(&mut measures, width, |mut row, measures| {
            let end = row + measures.len();
            let mut measures = measures.iter_mut();
            for run in queries.places[row..end].chunk_by(|a, b| a == b) {
                let vector = queries.get(row);
                let query = vector.as_deref().map(Query::new);
                for (row, measure) in (row..row + run.len()).zip(&mut measures) {
                    let Some(query) = &query else { continue };
                    stored.prefetch(row + 2);
                    *measure = query.measure(stored.get(row).as_deref(), self.formula.measure)?;
                }
                row += run.len();
            }
            Ok(())
        })?;
        Ok(self.formula.results(measures))
    }

    /// The bounds of each one's measure for each row. They share their stored side, which is read once.
    pub fn bounds(scorers: &[Self], batch: &RecordBatch) -> Result<Vec<Vec<Bounds>>> {
        let queries =
            scorers.iter().flat_map(|it| once(&it.queries).chain(it.added.as_ref().map(|it| &it.0)));
        let (stored, runs) = (&scorers[0].stored, Queries::runs(queries, batch)?);
        if !are_long(&runs, batch) {
            return scorers.iter().map(|scorer| scorer.bounds_of_pairs(batch)).collect();
        }
        let vectors: Vec<_> = scorers.iter().map(|it| it.query_vectors(batch, &runs)).try_collect()?;
        let (elements, mut all) = (stored.elements(batch)?, vec![vec![]; scorers.len()]);
        for (number, run) in runs.iter().enumerate() {
            let (mut directions, mut measures, mut outputs) = (vec![], vec![], vec![]);
            for (scorer, vectors, out) in izip!(scorers, &vectors, &mut all) {
                match vectors.direction(number) {
                    Err(bounds) => out.resize(run.end, bounds),
                    Ok((direction, length)) => {
                        directions.push(direction);
                        measures.push(scorer.formula.measure);
                        outputs.push((out, length));
                    }
                }
            }
            let elements = CodedElements::new(elements.slice(run.start, run.len()))?;
            for ((out, length), mut bounds) in
                outputs.into_iter().zip(elements.bounds(&stored.property, &directions, &measures)?)
            {
                if let Some(length) = length {
                    bounds.iter_mut().for_each(|it| *it = it.times(length));
                }
                if out.is_empty() { *out = bounds } else { out.extend(bounds) }
            }
        }
        Ok(all)
    }

    fn query_vectors(&self, batch: &RecordBatch, runs: &[Range<usize>]) -> Result<QueryVectors> {
        let added = self.added.as_ref().map(|(queries, sign)| queries.of(batch, runs).map(|it| (it, *sign)));
        Ok(QueryVectors { own: self.queries.of(batch, runs)?, added: added.transpose()? })
    }

    fn bounds_of_pairs(&self, batch: &RecordBatch) -> Result<Vec<Bounds>> {
        let Some(other) = &self.other else { return Ok(vec![Bounds::UNKNOWN; batch.num_rows()]) };
        let (a, b) =
            (CodedElements::new(self.stored.elements(batch)?)?, CodedElements::new(other.elements(batch)?)?);
        let segments = [a.segments(&self.stored.property, |_| true)?, b.segments(&other.property, |_| true)?];
        let places = [a.places_in(&segments[0]), b.places_in(&segments[1])];
        let sides = [0, 1].map(|side| PairSide { segments: &segments[side], places: &places[side] });
        Ok(bound_pairs(sides, self.formula.measure)?)
    }
}
