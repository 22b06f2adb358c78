//! The function that reads a Lance table's payloads by row id.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder, UInt64Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, UInt64Type};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;
use lance::Dataset;

/// Reads one column at the given row ids.
#[derive(Debug)]
pub(crate) struct TakeRows {
    name: String,
    dataset: Arc<Dataset>,
    field: FieldRef,
    signature: Signature,
}

impl TakeRows {
    pub fn new(dataset: Arc<Dataset>, field: FieldRef) -> Self {
        Self {
            name: format!("fetch[{}]", field.name()),
            dataset,
            field,
            signature: Signature::any(1, Volatility::Stable),
        }
    }

    fn read(&self, row_ids: &UInt64Array) -> Result<ArrayRef> {
        let wanted: Vec<_> = row_ids.iter().flatten().sorted_unstable().dedup().collect();
        if wanted.is_empty() {
            return Ok(new_null_array(self.field.data_type(), row_ids.len()));
        }
        let places: UInt64Array =
            row_ids.iter().map(|id| id.map(|id| wanted.partition_point(|&it| it < id) as u64)).collect();
        let projection = self.dataset.schema().project(&[self.field.name()])?;
        let is_blob = projection.fields[0].is_blob();
        let batch = mmkg_reads::take_rows(self.dataset.clone(), wanted.clone(), projection)?;
        if batch.num_rows() != wanted.len() {
            return exec_err!("{} gave {} rows, not {}", self.name, batch.num_rows(), wanted.len());
        }
        let payloads = if is_blob { self.blobs(&wanted, batch.column(0))? } else { batch.column(0).clone() };
        Ok(if places.null_count() == 0 && row_ids.values() == &wanted {
            payloads
        } else {
            take(&payloads, &places, None)?
        })
    }

    /// The bytes of a blob-encoded column, whose rows hold only where those lie.
    fn blobs(&self, row_ids: &[u64], descriptions: &ArrayRef) -> Result<ArrayRef> {
        let part = |name: &str| {
            let numbers =
                || descriptions.as_struct_opt()?.column_by_name(name)?.as_primitive_opt::<UInt64Type>();
            numbers().ok_or_else(|| exec_datafusion_err!("{} found blobs with no {name}", self.name))
        };
        // Lance writes an empty blob as no bytes at position 0, and a null as no bytes anywhere else.
        let size = |(row, (position, size)): (usize, (Option<u64>, Option<u64>))| {
            size.filter(|&size| descriptions.is_valid(row) && (size > 0 || position == Some(0)))
        };
        let sizes = part("position")?.iter().zip(part("size")?).enumerate().map(size).collect_vec();
        let stored = row_ids.iter().zip(&sizes).filter(|it| *it.1 > Some(0)).map(|it| *it.0).collect_vec();
        let read = mmkg_reads::take_blobs(self.dataset.clone(), stored, self.field.name().clone())?;
        let mut blobs = LargeBinaryBuilder::with_capacity(sizes.len(), read.iter().map(|it| it.len()).sum());
        let mut read = read.iter().map(|it| it.as_slice());
        for size in sizes {
            match size {
                Some(0) => blobs.append_value(b""),
                size => blobs.append_option(size.and_then(|_| read.next())),
            }
        }
        Ok(Arc::new(blobs.finish()))
    }
}

impl PartialEq for TakeRows {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.dataset, &other.dataset) && self.field == other.field
    }
}

impl Eq for TakeRows {}

impl Hash for TakeRows {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for TakeRows {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.field.data_type().clone())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = self.field.is_nullable() || arguments.arg_fields[0].is_nullable();
        Ok(Arc::new(self.field.as_ref().clone().with_nullable(nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(self.read(call.args[0].to_array(call.number_rows)?.as_primitive::<UInt64Type>())?.into())
    }
}
