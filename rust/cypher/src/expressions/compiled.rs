//! Expressions in the form that runs, and the batches that they run on.
//!
//! A list that is the same for every row of a batch is held once, as a dictionary of one value, and
//! expressions read it as a constant. Otherwise `WITH k, collect(n) AS all UNWIND range(..) AS i
//! RETURN all[i]` would copy each list once for each of its items.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, RecordBatch, RecordBatchOptions, UInt8Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use once_cell::race::OnceBox;

use super::Closure;
use crate::guard::Guard;

/// A column, by its exact name.
pub fn column(name: impl Into<String>) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// Makes an expression ready to run on batches of `schema`.
pub fn compile(expr: &Expr, schema: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let read_list = |expr: Expr| match expr.try_as_col().and_then(|it| schema.field_with_name(&it.name).ok())
    {
        Some(field) if matches!(field.data_type(), DataType::List(_)) => {
            let read = |arguments: &[ColumnarValue], _| Ok(as_value(&arguments[0].to_array(1)?));
            Ok(Transformed::yes(Closure::call(
                "list",
                vec![expr],
                field.data_type().clone(),
                Volatility::Stable,
                read,
            )))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let expr = expr.clone().transform_up(read_list)?.data;
    create_physical_expr(&expr, &DFSchema::try_from(schema.clone())?, execution_props())
}

/// Without options, DataFusion makes some for each function call, and reads several files to count the cores.
fn execution_props() -> &'static ExecutionProps {
    static PROPS: OnceBox<ExecutionProps> = OnceBox::new();
    PROPS.get_or_init(|| {
        Box::new(ExecutionProps { config_options: Some(Arc::default()), ..ExecutionProps::new() })
    })
}

/// Whether a column holds one list for all its rows.
pub fn is_repeated(column: &dyn Array) -> bool {
    matches!(column.data_type(), DataType::Dictionary(keys, values)
        if **keys == DataType::UInt8 && matches!(**values, DataType::List(_)))
        && column.as_any_dictionary().values().len() == 1
        && column.null_count() == 0
}

/// A column of `rows` rows that all hold the only list of `list`.
pub fn repeated_list(list: ArrayRef, rows: usize) -> ArrayRef {
    if rows == 1 { list } else { Arc::new(DictionaryArray::new(UInt8Array::from(vec![0; rows]), list)) }
}

/// A column as an expression's value.
fn as_value(column: &ArrayRef) -> ColumnarValue {
    match is_repeated(column) {
        true => ScalarValue::List(Arc::new(column.as_any_dictionary().values().as_list().clone())).into(),
        false => column.clone().into(),
    }
}

/// A column with a value of its own in every row.
pub fn expanded(column: &ArrayRef) -> Result<ArrayRef> {
    if !is_repeated(column) {
        return Ok(column.clone());
    }
    Ok(take(column.as_any_dictionary().values(), column.as_any_dictionary().keys(), None)?)
}

/// A value as an array of `rows` rows. Repeating a large constant can take any amount of memory.
pub fn repeat(value: &ColumnarValue, rows: usize, guard: &Guard) -> Result<ArrayRef> {
    if let ColumnarValue::Scalar(scalar) = value
        && !scalar.data_type().is_primitive()
        && rows > 1
    {
        guard.admit(crate::guard::array_bytes(&scalar.to_array()?).saturating_mul(rows))?;
    }
    value.to_array(rows)
}

/// A batch of `schema` that holds some values, of which constant lists are held once.
pub fn batch_of(
    schema: &SchemaRef,
    values: impl IntoIterator<Item = ColumnarValue>,
    rows: usize,
    guard: &Guard,
) -> Result<RecordBatch> {
    let as_column = |value| match value {
        ColumnarValue::Array(array) => Ok(array),
        ColumnarValue::Scalar(ScalarValue::List(list)) => Ok(repeated_list(list, rows)),
        constant => repeat(&constant, rows, guard),
    };
    let columns = values.into_iter().map(as_column).collect::<Result<Vec<_>>>()?;
    let schema = match columns.iter().any(|column| is_repeated(column)) {
        true => {
            let fields = schema.fields().iter().zip(&columns);
            let fields =
                fields.map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true));
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        }
        false => schema.clone(),
    };
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}
