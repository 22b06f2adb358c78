//! What a media graph lends the engine for `text_similarity` and `relevance`.

use std::sync::Arc;

use datafusion::error::Result;

use crate::run::Embedder;
use crate::storage::Table;
use crate::value::Value;

mod reader;
mod scale;
mod shortlist;
mod texts;

pub(crate) use reader::Reader;
pub(crate) use scale::Scale;
pub(crate) use shortlist::{Shortlister, Wanted};
pub(crate) use texts::{Searcher, Texts};

/// A way in which a node can match a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Evidence {
    /// By its embedding.
    Visual,
    /// By the meaning and the words of its text.
    Text,
}

/// What happens to the log-odds of one class of nodes.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    /// It is added. Minus infinity leaves them with no such evidence.
    pub shift: f64,
    /// The least that they get, whatever else is known of them.
    pub floor: f64,
}

/// What one kind of evidence makes of a query.
#[derive(Debug)]
pub struct Criteria {
    /// What the nodes' vectors are compared with, if anything.
    pub vector: Option<Vec<f32>>,
    /// The log-odds of a match for each unit of cosine.
    pub slope: f64,
    /// The cosine at which a match is as likely as not.
    pub even: f64,
    /// The words to look for in text.
    pub keywords: String,
    /// How far it counts to have them all, from 0 to 1.
    pub keyword_weight: f64,
    /// Words that count for more where they stand together.
    pub phrase: String,
    /// The nodes that are linked to what the query names, as `id` gives them.
    pub linked: Vec<u64>,
    /// By whether a node is sound, and then by whether it is linked. A link never lowers either number.
    pub priors: [[Prior; 2]; 2],
}

/// The part of search that knows the models.
pub trait Judge: Send + Sync {
    /// Reads a text, or a picture's bytes. It may run queries of its own. Unless `has_text`, the nodes
    /// have no text to compare with.
    fn criteria(&self, evidence: Evidence, query: &Value, has_text: bool) -> Result<Criteria>;

    /// For each text, whether its vector says anything about its meaning.
    fn understands(&self, texts: Vec<&str>) -> Result<Vec<bool>>;
}

/// A graph's sentence vectors and models.
#[derive(Clone)]
pub struct Search {
    /// A table of nodes, and the table that has `node_id` and `vector` for some of its texts.
    pub stored: Option<(String, Arc<Table>)>,
    /// The length of a sentence vector.
    pub dimension: usize,
    /// The sentence model, for what a query gives it.
    pub query_model: Arc<dyn Embedder>,
    /// The same, for the graph's own texts, which are worth remembering from one version to the next.
    pub passage_model: Arc<dyn Embedder>,
    /// Whether the model takes all text in a language that it lacks to be alike.
    pub is_monolingual: bool,
    /// What scores mean.
    pub judge: Arc<dyn Judge>,
}
