//! Loads the payloads of a query's result.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, UInt64Array, new_null_array};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDFImpl};
use itertools::Itertools;

use super::{Expansion, Expansions, Operator, Scheduling, elements};
use crate::expressions::Property;
use crate::guard::Guard;

/// Rows that one request to a source asks for.
const REQUEST_ROWS: usize = 256;

/// Adds one payload column for each argument. An array's values are contiguous, so each mapped
/// payload leaves in a batch of its own; that is why a UDF cannot do this without copying.
#[derive(Debug)]
pub struct Fetch(pub Vec<Property>);

impl fmt::Display for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FetchPayloads: {}", self.0.iter().map(Property::name).format(", "))
    }
}

enum Fetched {
    Copied(ArrayRef),
    Mapped(Vec<ArrayRef>),
}

impl Fetched {
    fn new(property: &Property, elements: &UInt64Array, guard: &Guard) -> Result<Self> {
        let mut any_mapped = false;
        let chunks = property.per_element(elements, None, |share| {
            let Some((chunks, bytes)) = share.table.mapped_payloads(share.column, &share.rows)? else {
                return Ok(vec![None; share.rows.len()]);
            };
            any_mapped = true;
            guard.note_mapped(bytes);
            Ok(chunks.into_iter().map(Some).collect())
        })?;
        if !any_mapped {
            return property.read(elements).map(Self::Copied);
        }
        let rest = elements.iter().zip(&chunks).map(|(element, chunk)| element.filter(|_| chunk.is_none()));
        let rest = match chunks.iter().all(Option::is_some) {
            true => new_null_array(&DataType::Null, 0),
            false => property.read(&rest.collect())?,
        };
        Ok(Self::Mapped(
            chunks
                .into_iter()
                .enumerate()
                .map(|(at, chunk)| chunk.unwrap_or_else(|| rest.slice(at, 1)))
                .collect(),
        ))
    }

    fn rows(&self, start: usize, length: usize) -> ArrayRef {
        match self {
            Self::Copied(array) => array.slice(start, length),
            Self::Mapped(chunks) => chunks[start].clone(),
        }
    }
}

impl Operator for Fetch {
    fn scheduling(&self) -> Scheduling {
        Scheduling::OnDemand
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let columns: Vec<_> = arguments.iter().map(|argument| elements(argument, rows)).try_collect()?;
        let (properties, guard) = (self.0.clone(), guard.clone());
        let requests = (0..rows).step_by(REQUEST_ROWS).map(move |first| -> Result<_> {
            let count = REQUEST_ROWS.min(rows - first);
            let fetch = |(property, elements): (_, &UInt64Array)| {
                Fetched::new(property, &elements.slice(first, count), &guard)
            };
            let fetched: Vec<_> = properties.iter().zip(&columns).map(fetch).try_collect()?;
            let length = if fetched.iter().any(|it| matches!(it, Fetched::Mapped(_))) { 1 } else { count };
            let parents = UInt32Array::from_iter_values(first as u32..(first + count) as u32);
            Ok((0..count).step_by(length).map(move |start| Expansion {
                parents: parents.slice(start, length),
                columns: fetched.iter().map(|it| it.rows(start, length)).collect(),
            }))
        });
        Ok(Box::new(requests.flatten_ok()))
    }
}
