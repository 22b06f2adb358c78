//! A graph that answers queries, and its cache of plans.

use std::sync::Arc;
use std::thread::ThreadId;

use crate::execute::Program;
use crate::fork_safe::ForkSafeMutex;
use crate::guard::Limits;
use crate::plan::Rules;
use ahash::AHashMap;
use itertools::Itertools;
use mmkg_kernels::past_damage;

use crate::bind::{self, Bound};
use crate::catalog::{Catalog, GraphSchema};
use crate::error::{Error, Result, contained};
use crate::results::{Batches, Rows};
use crate::run::{Embedder, Run};
use crate::search::{Search, Searcher};
use crate::syntax::{Mode, Statement};
use crate::value::{Type, Value};

/// Query texts that keep their plans, and the plans that each keeps.
const CACHED_QUERIES: usize = 256;
const PLANS_PER_QUERY: usize = 32;
/// Longer queries carry their data in their text, and are seldom seen twice.
const CACHED_QUERY_BYTES: usize = 16 << 10;

/// The settings of one run of a query.
#[derive(Clone, Default)]
pub struct Options {
    /// What stops it.
    pub limits: Limits,
    /// The [`crate::RULES`] to leave out.
    pub disabled_rules: Vec<String>,
}

/// A plan, and everything that it took as given.
pub(crate) struct Prepared {
    pub bound: Bound,
    program: Arc<Program>,
    pub run: Arc<Run>,
    types: Vec<Type>,
    /// The values of the parameters that shaped the plan, such as a LIMIT's.
    pinned: Vec<(usize, Value)>,
    rules: Rules,
    /// The last to run it, whose core has it in cache.
    thread: ThreadId,
}

/// A query's text and its plans that are not running. A plan serves one run at a time.
pub(crate) struct Cached {
    pub statement: Statement,
    idle: ForkSafeMutex<Vec<Prepared>>,
}

impl Cached {
    pub fn give_back(&self, prepared: Prepared) {
        prepared.run.finish();
        let mut idle = self.idle.lock();
        if idle.len() == PLANS_PER_QUERY {
            idle.remove(0);
        }
        idle.push(prepared);
    }
}

#[derive(Default)]
struct Cache {
    /// Each query, and when it was last used.
    queries: AHashMap<String, (Arc<Cached>, u64)>,
    clock: u64,
}

/// Tables seen as a graph. Any number of threads can query it at once.
pub struct Graph {
    catalog: Arc<Catalog>,
    embedder: Option<Arc<dyn Embedder>>,
    searcher: Option<Arc<Searcher>>,
    cache: ForkSafeMutex<Cache>,
}

impl Graph {
    /// Reads no rows yet. `embedder` lets `visual_similarity` take text and pictures.
    pub fn new(schema: GraphSchema, embedder: Option<Arc<dyn Embedder>>) -> Result<Self> {
        Ok(Self {
            catalog: Arc::new(Catalog::new(schema)?),
            embedder,
            searcher: None,
            cache: ForkSafeMutex::default(),
        })
    }

    /// The same graph, with what `text_similarity` and `relevance` need.
    pub fn with_search(&self, search: Search) -> Self {
        let (catalog, embedder) = (self.catalog.clone(), self.embedder.clone());
        Self {
            catalog,
            embedder,
            searcher: Some(Arc::new(Searcher::new(search))),
            cache: ForkSafeMutex::default(),
        }
    }

    /// Runs a query to its end.
    pub fn execute(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<Rows> {
        attempted(text, || self.start(text, parameters, options)?.into_rows())
    }

    /// Runs a query as its batches are asked for.
    pub fn stream(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<Batches> {
        let damaged = || self.catalog.tables.iter().map(|table| table.data.damaged_tiers()).sum::<usize>();
        attempted(text, || {
            loop {
                let (before, batches) = (damaged(), self.start(text, parameters, options)?.settled()?);
                if !batches.has_ended() {
                    self.verify_indexes();
                }
                if damaged() == before {
                    return Ok(batches);
                }
            }
        })
    }

    /// The plan that the query would run, with those of its subqueries.
    pub fn explain(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<String> {
        attempted(text, || Ok(self.prepare(&*self.cached(text)?, parameters, options)?.program.explain()))
    }

    /// Runs a query, drops its rows, and gives its plan with the rows and the time of each step.
    pub fn profile(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<String> {
        attempted(text, || {
            // A plan of its own, which no other run counts in or takes over.
            let uncached =
                Arc::new(Cached { statement: Statement::parse(text)?, idle: ForkSafeMutex::default() });
            let prepared = self.prepare_as(&uncached, parameters, options, true)?;
            let program = prepared.program.clone();
            self.verify_indexes();
            Batches::new(self.catalog.clone(), uncached, prepared).try_for_each(|batch| batch.map(drop))?;
            Ok(program.explain())
        })
    }

    /// The query as SQL over its tables, if SQL can say it.
    pub fn to_sql(&self, text: &str, parameters: &[(String, Value)]) -> Result<String> {
        attempted(text, || {
            let cached = self.cached(text)?;
            let prepared = self.prepare(&cached, parameters, &Options::default())?;
            crate::sql::translate(
                &self.catalog,
                &cached.statement,
                &values_of(&cached.statement, parameters)?,
                &prepared.bound.outputs,
            )
        })
    }

    /// A run that has given rows cannot start again, so it must not meet a damaged index.
    fn verify_indexes(&self) {
        self.catalog.tables.iter().for_each(|table| table.data.verify_tiers());
    }

    fn start(&self, text: &str, parameters: &[(String, Value)], options: &Options) -> Result<Batches> {
        let cached = self.cached(text)?;
        let plan = match cached.statement.mode {
            Mode::Explain => self.explain(text, parameters, options)?,
            Mode::Profile => self.profile(text, parameters, options)?,
            Mode::Run => {
                let prepared = self.prepare(&cached, parameters, options)?;
                return Ok(Batches::new(self.catalog.clone(), cached, prepared));
            }
        };
        Batches::of_plan(self.catalog.clone(), cached, &plan)
    }

    fn cached(&self, text: &str) -> Result<Arc<Cached>> {
        let mut cache = self.cache.lock();
        cache.clock += 1;
        let now = cache.clock;
        if let Some((cached, used)) = cache.queries.get_mut(text) {
            *used = now;
            return Ok(cached.clone());
        }
        drop(cache);
        let cached = Arc::new(Cached { statement: Statement::parse(text)?, idle: ForkSafeMutex::default() });
        if text.len() <= CACHED_QUERY_BYTES {
            let queries = &mut self.cache.lock().queries;
            if queries.len() >= CACHED_QUERIES {
                let oldest = queries.values().map(|it| it.1).min();
                queries.retain(|_, it| Some(it.1) != oldest);
            }
            queries.insert(text.into(), (cached.clone(), now));
        }
        Ok(cached)
    }

    /// A plan for these parameters, with its run started.
    fn prepare(
        &self,
        cached: &Cached,
        parameters: &[(String, Value)],
        options: &Options,
    ) -> Result<Prepared> {
        self.prepare_as(cached, parameters, options, false)
    }

    fn prepare_as(
        &self,
        cached: &Cached,
        parameters: &[(String, Value)],
        options: &Options,
        is_profiled: bool,
    ) -> Result<Prepared> {
        let rules = Rules::without(&options.disabled_rules)?;
        let values = values_of(&cached.statement, parameters)?;
        let types: Vec<_> = values.iter().map(|value| Type::of(value)).collect();
        let fits = |it: &Prepared| {
            it.types == types && it.rules == rules && it.pinned.iter().all(|(at, value)| values[*at] == value)
        };
        let mut idle = cached.idle.lock();
        let thread = std::thread::current().id();
        let own = idle.iter().rposition(|it| it.thread == thread && fits(it));
        let reused = own.or_else(|| idle.iter().rposition(fits)).map(|at| idle.remove(at));
        drop(idle);
        let run = reused.as_ref().map_or_else(Arc::default, |it| it.run.clone());
        run.start(&values, &types, options.limits.clone())?;
        run.guard.check()?;
        if let Some(reused) = reused {
            return Ok(Prepared { thread, ..reused });
        }
        let program = Arc::new(Program::new(run.guard.clone(), rules, is_profiled));
        let (catalog, statement, embedder) = (&self.catalog, &cached.statement, self.embedder.as_ref());
        let context = bind::Context {
            catalog,
            statement,
            embedder,
            searcher: self.searcher.as_ref(),
            parameters: &types,
            run: &run,
            compiler: &*program,
        };
        let bound = run.guard.as_current(|| bind::bind(context))?;
        let pinned = bound.pinned.iter().map(|&at| (at, values[at].clone())).collect();
        Ok(Prepared { bound, program, run, types, pinned, rules, thread })
    }
}

/// Runs a stage, and again with an index built in memory if a stored one proves to be damaged.
fn attempted<T>(text: &str, stage: impl FnMut() -> Result<T>) -> Result<T> {
    contained(text, || past_damage(stage))
}

/// The value of each parameter that a statement uses. As in lance-graph, case can differ.
fn values_of<'a>(statement: &Statement, given: &'a [(String, Value)]) -> Result<Vec<&'a Value>> {
    let used = &statement.names.parameters;
    let value = |name: &String| {
        let loosely = || given.iter().find(|it| it.0.eq_ignore_ascii_case(name) && !used.contains(&it.0));
        let (_, value) = given.iter().find(|it| it.0 == *name).or_else(loosely).ok_or_else(|| {
            let given = if given.is_empty() {
                "none".into()
            } else {
                given.iter().map(|it| &it.0).take(20).join(", ")
            };
            statement
                .locate_parameter(name, Error::new(format!("no value for parameter ${name}; given: {given}")))
        })?;
        value.weigh().map(|_| value)
    };
    used.iter().map(value).collect()
}
