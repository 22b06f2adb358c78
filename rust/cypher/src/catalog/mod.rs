//! A graph's labels, edge types and properties, resolved to tables and columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::expressions::Property;
use crate::fork_safe::ForkSafeMutex;
use crate::storage::Table;
use crate::storage::{ElementSet, GraphTable, Only, Rows};
use ahash::AHashMap;
use arrow::datatypes::DataType;
use itertools::Itertools;
use once_cell::race::OnceBox;

use crate::error::{Error, Result, refuse};
use crate::syntax::Name;
use crate::value::{TableSet, Type};

use crate::storage::Selection;

mod edges;
mod schema;

pub(crate) use edges::{HopRequest, ids_can_match};
pub use schema::{Condition, GraphSchema, Label, Relationship};

/// The rows that a label or an edge type covers.
#[derive(Debug)]
pub(crate) struct Extent {
    pub name: String,
    pub table: usize,
    only: Option<Only>,
    /// As in [`Relationship`].
    pub is_implied: bool,
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub schema: GraphSchema,
    /// A table that serves as both nodes and edges stands here twice.
    pub tables: Vec<Arc<GraphTable>>,
    /// In the order of the schema's labels and relationships.
    pub labels: Vec<Extent>,
    pub types: Vec<Extent>,
    selections: ForkSafeMutex<AHashMap<(usize, Selection), Arc<Rows>>>,
    /// Two tables that share an id, if any do.
    repeated_ids: OnceBox<Option<(usize, usize)>>,
}

impl Catalog {
    pub fn new(schema: GraphSchema) -> Result<Self> {
        let mut tables = vec![];
        let mut numbers = AHashMap::new();
        let mut extent = |name: &String, table: &String, id: Option<&String>, only: &Option<Condition>| {
            let Some((_, data)) = schema.tables.iter().find(|it| it.0 == *table) else {
                refuse!("`{name}` has no table `{table}`")
            };
            let number = *numbers.entry((table.clone(), id.cloned())).or_insert_with(|| {
                let id_column = id.and_then(|id| data.column(id));
                let ends =
                    schema.relationships.iter().filter(|it| it.table == *table).flat_map(|it| &it.columns);
                tables.push(Arc::new(GraphTable {
                    number: tables.len(),
                    name: table.clone(),
                    data: data.clone(),
                    id_column,
                    key_columns: ends.filter_map(|end| data.column(end)).chain(id_column).collect(),
                }));
                tables.len() - 1
            });
            let resolve = |(name, values): &Condition| {
                column(data, table, name).map(|column| Only { column, values: values.clone() })
            };
            let only = only.as_ref().map(resolve).transpose()?;
            Ok(Extent { name: name.clone(), table: number, only, is_implied: false })
        };
        let labels = schema
            .labels
            .iter()
            .map(|it| extent(&it.name, &it.table, Some(&it.id_column), &it.only))
            .try_collect()?;
        let types = schema
            .relationships
            .iter()
            .map(|it| {
                extent(&it.name, &it.table, None, &it.only)
                    .map(|own| Extent { is_implied: it.is_implied, ..own })
            })
            .try_collect()?;
        Ok(Self {
            schema,
            tables,
            labels,
            types,
            selections: ForkSafeMutex::default(),
            repeated_ids: OnceBox::new(),
        })
    }

    pub fn node_tables(&self) -> TableSet {
        self.labels.iter().map(|label| label.table).collect()
    }

    pub fn edge_tables(&self) -> TableSet {
        self.types.iter().map(|it| it.table).collect()
    }

    /// The nodes that have any of some labels, or every node if none is given.
    pub fn nodes(&self, labels: &[Name]) -> Result<ElementSet> {
        let nodes = self.union(
            display(labels, "any node"),
            self.find("label", &self.labels, labels)?.into_iter().map(|at| &self.labels[at]),
        );
        Ok(if labels.is_empty() { self.widened(nodes) } else { nodes })
    }

    /// The nodes that have one of a media graph's own labels. Any other graph has none.
    pub fn with_label(&self, name: &str) -> ElementSet {
        self.union(String::new(), self.labels.iter().filter(|it| self.schema.is_media && it.name == name))
    }

    /// On a media graph, all the rows of a set's tables. Each is a node, though no one label may cover them.
    fn widened(&self, set: ElementSet) -> ElementSet {
        if !self.schema.is_media {
            return set;
        }
        ElementSet { parts: set.tables().map(|table| self.rows(table, vec![])).collect(), name: set.name }
    }

    /// The edges that have any of some types.
    pub fn edges(&self, types: &[Name]) -> Result<ElementSet> {
        Ok(self.union(
            display(types, "any edge"),
            self.find("edge type", &self.types, types)?.into_iter().map(|at| &self.types[at]),
        ))
    }

    /// The places of some names among `known`, or all but the implied ones if there are no names.
    pub fn find(&self, what: &str, known: &[Extent], names: &[Name]) -> Result<Vec<usize>> {
        let place = |name: &Name| {
            let lower = name.text.to_lowercase();
            let exact = known.iter().position(|it| it.name == name.text);
            match exact.or_else(|| known.iter().position(|it| it.name.to_lowercase() == lower)) {
                Some(at) => Ok(at),
                None if self.schema.absent.iter().any(|it| it.to_lowercase() == lower) => {
                    refuse!(at name.span, "the {what} `{}` is configured, but no table was given for it", name.text)
                }
                None => Err(Error::unknown(what, &name.text, known.iter().map(|it| &it.name)).at(name.span)),
            }
        };
        if names.is_empty() {
            Ok(known.iter().positions(|it| !it.is_implied).collect())
        } else {
            names.iter().map(place).collect()
        }
    }

    /// Extents of one table are merged, so that an alias never makes a row match twice.
    pub fn union<'a>(&self, name: String, extents: impl IntoIterator<Item = &'a Extent>) -> ElementSet {
        let mut by_table: BTreeMap<_, Vec<_>> = BTreeMap::new();
        extents
            .into_iter()
            .for_each(|extent| by_table.entry(extent.table).or_default().push(extent.only.clone()));
        let parts = by_table.into_iter().map(|(table, conditions)| {
            let any_of: Option<Vec<_>> = conditions.into_iter().sorted().dedup().collect();
            self.rows(table, any_of.into_iter().collect())
        });
        ElementSet { name, parts: parts.collect() }
    }

    /// The elements of `set` that are also in `other`.
    pub fn intersection(&self, set: &ElementSet, other: &ElementSet) -> ElementSet {
        let pairs = set.parts.iter().cartesian_product(&other.parts);
        let parts =
            pairs.filter(|(own, other)| own.table.number == other.table.number).map(|(own, other)| {
                let selection = own.selection.iter().chain(&other.selection).cloned().sorted().dedup();
                self.rows(own.table.number, selection.collect())
            });
        ElementSet { name: set.name.clone(), parts: parts.collect() }
    }

    /// The nodes that have a label from every group, or every node if there is no group.
    pub fn labelled(&self, groups: &[Vec<Name>]) -> Result<ElementSet> {
        let mut all = self.nodes(groups.first().map_or(&[], Vec::as_slice))?;
        for group in groups.iter().skip(1) {
            let more = self.nodes(group)?;
            all =
                ElementSet { name: format!("{}:{}", all.name, more.name), ..self.intersection(&all, &more) };
        }
        Ok(all)
    }

    fn rows(&self, table: usize, selection: Selection) -> Arc<Rows> {
        let new = || Arc::new(Rows::new(self.tables[table].clone(), selection.clone()));
        self.selections.lock().entry((table, selection.clone())).or_insert_with(new).clone()
    }

    /// Those of some tables whose columns are their elements' properties.
    fn with_properties<'a>(&'a self, tables: &TableSet) -> Vec<&'a Arc<GraphTable>> {
        let is_implied = |table: usize| self.types.iter().any(|it| it.is_implied && it.table == table);
        tables.iter().filter(|&&table| !is_implied(table)).map(|&table| &self.tables[table]).collect()
    }

    /// Readers for a property of some tables, one for each type that it has among them.
    pub fn property(
        &self,
        tables: &TableSet,
        name: &str,
        find: impl Fn(&GraphTable) -> Option<usize>,
    ) -> Vec<(Property, Type)> {
        let mut groups: Vec<(Type, Vec<_>)> = vec![];
        let data_type =
            |(table, column): &(Arc<GraphTable>, usize)| match table.data.fields()[*column].data_type() {
                DataType::LargeBinary if !table.is_payload(*column) => DataType::Binary,
                other => other.clone(),
            };
        for place in
            self.with_properties(tables).into_iter().filter_map(|table| Some((table.clone(), find(table)?)))
        {
            let ty = match data_type(&place) {
                DataType::Binary => Type::BinaryId,
                other => Type::of_column(&other),
            };
            let mergeable =
                |columns: &[_]| !data_type(&place).is_nested() || data_type(&columns[0]) == data_type(&place);
            match groups.iter_mut().find(|(own, columns)| *own == ty && mergeable(columns)) {
                Some((_, columns)) => columns.push(place),
                None => groups.push((ty, vec![place])),
            }
        }
        if groups.len() > 1 {
            groups.retain(|(ty, _)| *ty != Type::Null);
        }
        let reader = |(ty, columns): (Type, Vec<_>)| {
            let common = columns.iter().map(data_type).all_equal_value().unwrap_or_else(|_| ty.arrow());
            (Property::new(name, columns, common), ty)
        };
        groups.into_iter().map(reader).collect()
    }

    /// The columns of some tables, each name once. Payloads are left out unless asked for.
    pub fn property_names(&self, tables: &TableSet, with_payloads: bool) -> Vec<&str> {
        let columns = self.with_properties(tables).into_iter().flat_map(|table| {
            let kept = table
                .data
                .fields()
                .iter()
                .enumerate()
                .filter(move |(column, _)| with_payloads || !table.is_payload(*column));
            kept.map(|(_, field)| field.name().as_str())
        });
        columns.unique().collect()
    }

    /// Readers for every property that a returned node or edge shows.
    pub fn shown_properties(&self, tables: &TableSet) -> Vec<(String, Vec<(Property, Type)>)> {
        let readers = |name: &str| {
            let exactly = |table: &GraphTable| {
                table.data.fields().find(name).map(|it| it.0).filter(|&column| !table.is_payload(column))
            };
            (name.to_string(), self.property(tables, name, exactly))
        };
        self.property_names(tables, false).into_iter().map(readers).collect()
    }

    /// Loads what gives the names among `extents` that cover an element.
    pub fn namer<'a>(
        &self,
        extents: &'a [Extent],
        tables: &TableSet,
    ) -> Result<Namer<'a, impl Fn(u64) -> bool + use<>>> {
        let mut testers = vec![];
        for extent in extents.iter().filter(|extent| tables.contains(&extent.table)) {
            testers.push((extent.name.as_str(), self.union(String::new(), [extent]).tester()?));
        }
        Ok(Namer(testers))
    }
}

/// Some labels or types, each with a test of whether it covers an element.
pub struct Namer<'a, Test>(Vec<(&'a str, Test)>);

impl<'a, Test: Fn(u64) -> bool> Namer<'a, Test> {
    pub fn of(&self, element: u64) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(_, covers)| covers(element)).map(|it| it.0)
    }
}

fn column(data: &Table, table: &str, name: &str) -> Result<usize> {
    data.column(name).ok_or_else(|| {
        Error::unknown(&format!("column of {table}"), name, data.fields().iter().map(|it| it.name()))
    })
}

fn display(names: &[Name], otherwise: &str) -> String {
    if names.is_empty() { otherwise.into() } else { names.iter().map(|name| &name.text).join("|") }
}
