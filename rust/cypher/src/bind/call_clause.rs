//! CALL: of a subquery, for each row, or of a procedure that lists the graph's names.

use itertools::Itertools;

use super::functions::check_count;
use super::subplan::Batching;
use super::{Binder, Typed, equivalents};
use crate::catalog::Catalog;
use crate::error::{Error, Result, refuse};
use crate::syntax::{CallSubquery, Clause, Name, Procedure, Scope};
use crate::value::{Type, Value};

/// A procedure's name, its only column, and that column's values.
type Listing = (&'static str, &'static str, fn(&Catalog) -> Vec<&str>);

const PROCEDURES: [Listing; 3] = [
    ("db.labels", "label", |catalog| catalog.labels.iter().map(|it| it.name.as_str()).collect()),
    ("db.relationshipTypes", "relationshipType", |catalog| {
        catalog.types.iter().map(|it| it.name.as_str()).collect()
    }),
    ("db.propertyKeys", "propertyKey", |catalog| {
        let names = catalog.property_names(&(&catalog.node_tables() | &catalog.edge_tables()), true);
        names.into_iter().filter(|name| !name.starts_with('_')).collect()
    }),
];

impl Binder<'_> {
    fn is_imported(&self, call: &CallSubquery, variable: &str) -> bool {
        match &call.scope {
            Scope::All => true,
            Scope::Only(names) => names.iter().any(|name| name.text.eq_ignore_ascii_case(variable)),
            Scope::LeadingWith => call.query.parts.iter().any(|clauses| {
                matches!(&clauses[0], Clause::With(it) if it.star || self.context.statement.mentions(it.span, variable))
            }),
        }
    }

    pub(super) fn call_subquery(&mut self, call: &CallSubquery) -> Result<()> {
        if let Scope::Only(names) = &call.scope {
            names.iter().try_for_each(|name| self.expression(&name.to_variable()).map(drop))?;
        }
        let imported =
            self.frame.scope.iter().filter(|it| self.is_imported(call, &it.0)).cloned().collect_vec();
        let imported_names = imported.iter().map(|it| it.0.clone()).collect_vec();
        let is_kept = call.scope != Scope::LeadingWith;
        let batching = if imported.is_empty() { Batching::RowByRow } else { self.batching(&call.query)? };
        let returns_all = matches!(call.query.parts[0].last(), Some(Clause::Return(it)) if it.star);

        let outer = std::mem::replace(&mut self.frame.scope, imported);
        let (mut items, mut fanout) = (vec![], 1.0);
        let nested = self.nested(call.span, vec![], batching, |binder| {
            binder.frame.imports.iter_mut().for_each(|imports| imports.is_kept = is_kept);
            items = binder.query(&call.query)?;
            items.retain(|item| !(returns_all && imported_names.contains(&item.name)));
            fanout = binder.estimated_rows()?
                / if let Batching::Rows(rows) = batching { rows.max(1.0) } else { 1.0 };
            Ok(items.iter().map(|item| item.value.clone()).collect())
        });
        let nested = nested.map_err(|error| {
            let missed = outer.iter().find(|it| error.is_unknown("variable", &it.0));
            missed.map_or(error.clone(), |(name, _)| {
                error
                    .reworded(format!("the subquery does not import `{name}`; write CALL ({name}) {{ ... }}"))
            })
        })?;
        self.frame.scope = outer;
        if let Some(taken) = items.iter().find(|item| self.lookup(&item.name).is_some()) {
            refuse!(at taken.span, "`{}` is already defined outside the subquery; leave it out or rename it with AS", taken.name);
        }
        self.apply(nested, &items.into_iter().map(|item| item.name).collect_vec(), fanout, call.optional)
    }

    pub(super) fn call_procedure(&mut self, Procedure { call, yields, filter }: &Procedure) -> Result<()> {
        let (span, written) = (call.name.span, self.context.statement.source(call.name.span));
        let Some((_, column, list)) = PROCEDURES.iter().find(|it| it.0.eq_ignore_ascii_case(&call.name.text))
        else {
            let unknown = || Error::unknown("procedure", written, PROCEDURES.map(|it| it.0));
            return Err(equivalents::refusal(written).unwrap_or_else(unknown).at(span));
        };
        check_count(call, 0, 0).map_err(|error| error.at(span))?;
        if let Some((other, _)) = yields.iter().find(|it| !it.0.text.eq_ignore_ascii_case(column)) {
            refuse!(at other.span, "{written} yields only `{column}`");
        }
        let variable = match yields.as_slice() {
            [] => Name { text: column.to_string(), span },
            [(_, variable)] => variable.clone(),
            [_, (again, _), ..] => refuse!(at again.span, "`{column}` is yielded twice"),
        };
        self.check_new(&variable)?;
        let names = list(self.context.catalog).into_iter().map(|name| Value::Text(name.into()));
        self.unwind(Typed::constant(&Value::List(names.collect()), Type::list(Type::Text))?, &variable)?;
        filter.iter().try_for_each(|condition| self.where_clause(condition))
    }
}
