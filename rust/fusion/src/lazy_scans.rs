//! Makes scans of Lance tables read row ids in place of payloads.
//!
//! ```text
//! TableScan: clip projection=[id, blob]    =>    Projection: id, fetch[blob](_rowid) AS blob
//!                                                  TableScan: clip projection=[id, _rowid]
//! ```
//!
//! `late_fetch` then raises the fetch above the joins, sorts and limits. This runs after
//! DataFusion's own rules, so a payload that nothing uses is already gone from the scan.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, SchemaRef, UInt64Type};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, exec_err};
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TableProviderFilterPushDown, TableScan, Volatility,
};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;
use lance::Dataset;
use lance::datafusion::LanceTableProvider;

use crate::rule::Rule;
use crate::{LateFetch, as_call, wait};

const ROW_ID: &str = "_rowid";

pub(crate) const LAZY_SCANS: Rule = Rule {
    name: "lazy_scans",
    rewrite: |plan| {
        plan.transform_up(|plan| {
            let lazy = if let LogicalPlan::TableScan(scan) = &plan { lazily(scan)? } else { None };
            Ok(lazy.map_or(Transformed::no(plan), Transformed::yes))
        })
    },
};

pub(crate) const LATE_FETCH: Rule = Rule {
    name: "late_fetch",
    rewrite: |plan| {
        LateFetch { is_fetch: |call| as_call::<TakeRows>(call).is_some(), passes_columns_on: |_| false }
            .rewrite(plan)
    },
};

fn is_binary(field: &FieldRef) -> bool {
    matches!(field.data_type(), DataType::Binary | DataType::LargeBinary)
}

fn lazily(scan: &TableScan) -> Result<Option<LogicalPlan>> {
    let Ok(provider) = source_as_provider(&scan.source) else { return Ok(None) };
    let Some(dataset) = provider.as_any().downcast_ref().map(LanceTableProvider::dataset) else {
        return Ok(None);
    };
    let is_payload = |field: &FieldRef| {
        is_binary(field) && dataset.schema().field(field.name()).is_some_and(|it| !it.is_blob())
    };
    let has_addresses = scan.projected_schema.has_column_with_unqualified_name("_rowaddr");
    let table = LanceTableProvider::new(dataset.clone(), true, has_addresses);
    let schema = table.schema();
    let light =
        schema.fields().iter().position(|field| !is_binary(field) && !field.name().starts_with("_row"));
    let (Some(light), true) = (light, scan.projected_schema.fields().iter().any(is_payload)) else {
        return Ok(None);
    };

    let row_id = schema.index_of(ROW_ID)?;
    let read = scan.projected_schema.fields().iter().filter(|field| !is_payload(field));
    let read: Vec<_> = read.map(|field| schema.index_of(field.name())).try_collect()?;
    let read = read.into_iter().chain([row_id]).sorted().dedup().collect();
    let source = provider_as_source(Arc::new(WithRowIds { table, row_id, light }));
    let rows =
        TableScan::try_new(scan.table_name.clone(), source, Some(read), scan.filters.clone(), scan.fetch)?;

    let column = |name: &str| Expr::Column(Column::new(Some(scan.table_name.clone()), name));
    let outputs = scan.projected_schema.fields().iter().map(|field| match is_payload(field) {
        true => ScalarUDF::from(TakeRows::new(dataset.clone(), field.clone()))
            .call(vec![column(ROW_ID)])
            .alias_qualified(Some(scan.table_name.clone()), field.name()),
        false => column(field.name()),
    });
    Ok(Some(LogicalPlan::Projection(Projection::try_new(
        outputs.collect(),
        Arc::new(LogicalPlan::TableScan(rows)),
    )?)))
}

/// lance 1.0 reads every column when asked for `_rowid` alone, so this asks for a light one too.
#[derive(Debug)]
struct WithRowIds {
    table: LanceTableProvider,
    row_id: usize,
    light: usize,
}

#[async_trait]
impl TableProvider for WithRowIds {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if projection != Some(&vec![self.row_id]) {
            return self.table.scan(state, projection, filters, limit).await;
        }
        let rows = self.table.scan(state, Some(&vec![self.light, self.row_id]), filters, limit).await?;
        Ok(Arc::new(ProjectionExec::try_new(vec![(col(ROW_ID, &rows.schema())?, ROW_ID.to_string())], rows)?))
    }
}

/// Reads one column at the given row ids.
#[derive(Debug)]
struct TakeRows {
    name: String,
    dataset: Arc<Dataset>,
    field: FieldRef,
    signature: Signature,
}

impl TakeRows {
    fn new(dataset: Arc<Dataset>, field: FieldRef) -> Self {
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
        let (dataset, count) = (self.dataset.clone(), wanted.len());
        let projection = dataset.schema().project(&[self.field.name()])?;
        let batch = wait(async move { dataset.take_rows(&wanted, projection).await })?;
        if batch.num_rows() != count {
            return exec_err!("{} gave {} rows, not {count}", self.name, batch.num_rows());
        }
        Ok(take(batch.column(0), &places, None)?)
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
