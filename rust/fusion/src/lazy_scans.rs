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
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, ScalarUDF, TableProviderFilterPushDown, TableScan,
};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;
use lance::datafusion::LanceTableProvider;

use crate::late_fetch::named;
use crate::rule::Rule;
use crate::take_rows::TakeRows;
use crate::{LateFetch, as_call};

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
    let has_addresses = scan.projected_schema.has_column_with_unqualified_name("_rowaddr");
    let table = LanceTableProvider::new(dataset.clone(), true, has_addresses);
    let schema = table.schema();
    // Lance would test where a blob lies, and not its bytes.
    let is_blob = |column: &&Column| dataset.schema().field(&column.name).is_some_and(|it| it.is_blob());
    let (on_blobs, pushed): (Vec<_>, Vec<_>) =
        scan.filters.iter().cloned().partition(|filter| filter.column_refs().iter().any(is_blob));
    let outputs = scan.projected_schema.columns();
    let used = outputs.iter().chain(on_blobs.iter().flat_map(Expr::column_refs));
    let used: Vec<_> = used.map(|column| schema.index_of(&column.name)).try_collect()?;
    let is_payload = |at: &usize| is_binary(&schema.fields()[*at]);
    let light =
        schema.fields().iter().position(|field| !is_binary(field) && !field.name().starts_with("_row"));
    let (Some(light), true) = (light, used.iter().any(is_payload)) else { return Ok(None) };

    let row_id = schema.index_of(ROW_ID)?;
    let read = used.into_iter().filter(|at| !is_payload(at)).chain([row_id]).sorted().dedup().collect();
    let source = provider_as_source(Arc::new(WithRowIds { table, row_id, light }));
    let (limit, later_limit) = if on_blobs.is_empty() { (scan.fetch, None) } else { (None, scan.fetch) };
    let rows = TableScan::try_new(scan.table_name.clone(), source, Some(read), pushed, limit)?;

    let fetched = |expr: Expr| {
        let field = expr.try_as_col().and_then(|column| schema.fields().find(&column.name));
        let Some((_, field)) = field.filter(|it| is_binary(it.1)) else { return Ok(Transformed::no(expr)) };
        let row_id = Expr::Column(Column::new(Some(scan.table_name.clone()), ROW_ID));
        Ok(Transformed::yes(
            ScalarUDF::from(TakeRows::new(dataset.clone(), field.clone())).call(vec![row_id]),
        ))
    };
    let mut rows = LogicalPlanBuilder::from(LogicalPlan::TableScan(rows));
    for filter in on_blobs {
        rows = rows.filter(filter.transform_up(fetched)?.data)?;
    }
    if later_limit.is_some() {
        rows = rows.limit(0, later_limit)?;
    }
    let output = |column: Column| Ok(named(fetched(Expr::Column(column.clone()))?.data, column));
    let outputs = outputs.into_iter().map(output).collect::<Result<_>>()?;
    Ok(Some(LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(rows.build()?))?)))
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
        let support = |filter: &&Expr| match filter.exists(|part| Ok(as_call::<TakeRows>(part).is_some()))? {
            true => Ok(TableProviderFilterPushDown::Unsupported),
            false => Ok(self.table.supports_filters_pushdown(&[*filter])?.swap_remove(0)),
        };
        filters.iter().map(support).collect()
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
