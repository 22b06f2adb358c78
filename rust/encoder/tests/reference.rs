//! The encoder beside a plain transformer in floats, on random weights.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use mmkg_encoder::{Design, Encoder, Layer, Norm, Parameters};
use mmkg_kernels::with_threads;
use rand::prelude::*;

const WIDTH: usize = 384;
const HIDDEN: usize = 480;
const EPSILON: f32 = 1e-6;
const BERT: Design = Design { heads: 12, keeps_norms: true, takes_last_token: false };
const SIGLIP: Design = Design { heads: 6, keeps_norms: false, takes_last_token: true };

type Tokens = Vec<Vec<f32>>;

struct Floats {
    layers: Vec<([Parameters; 2], [Parameters; 6])>,
    last_norm: Parameters,
}

fn numbers(rng: &mut StdRng, count: usize, middle: f32, reach: f32) -> Vec<f32> {
    (0..count).map(|_| middle + rng.random_range(-reach..reach)).collect()
}

impl Floats {
    fn random(layers: usize) -> Self {
        let rng = &mut StdRng::seed_from_u64(1);
        let mut draw = |weights, middle, outputs| Parameters {
            weight: numbers(rng, weights, middle, 0.12),
            bias: numbers(rng, outputs, 0.0, 0.3),
        };
        let sides = [WIDTH, WIDTH, WIDTH, WIDTH, HIDDEN, WIDTH];
        let layer = |_| {
            let norms = [(); 2].map(|()| draw(WIDTH, 1.0, WIDTH));
            (
                norms,
                std::array::from_fn(|at| draw(WIDTH * if at < 4 { WIDTH } else { HIDDEN }, 0.0, sides[at])),
            )
        };
        Self { layers: (0..layers).map(layer).collect(), last_norm: draw(WIDTH, 1.0, WIDTH) }
    }

    fn rounded(self, design: Design) -> Option<Encoder> {
        let norm = |it| Norm::new(it, EPSILON).unwrap();
        let layers =
            self.layers.into_iter().map(|(norms, linears)| Layer::new(norms.map(norm), linears).unwrap());
        Encoder::new(design, layers.collect(), norm(self.last_norm))
    }

    fn encode(&self, design: Design, text: &[f32]) -> Vec<f32> {
        let mut x: Tokens = text.chunks(WIDTH).map(Vec::from).collect();
        let add = |x: &Tokens, normed: &Tokens, change: Tokens| -> Tokens {
            let kept = if design.keeps_norms { normed } else { x };
            kept.iter().zip(change).map(|(a, b)| a.iter().zip(b).map(|(a, b)| a + b).collect()).collect()
        };
        for ([first, second], [query, key, value, out, feed_in, feed_out]) in &self.layers {
            let normed = norm(&x, first);
            let attended = attend([query, key, value].map(|it| linear(&normed, it)), design.heads);
            x = add(&x, &normed, linear(&attended, out));
            let normed = norm(&x, second);
            let mut hidden = linear(&normed, feed_in);
            for it in hidden.iter_mut().flatten() {
                *it *= 0.5 + 0.5 * (0.797_884_6 * (*it + 0.044_715 * it.powi(3))).tanh();
            }
            x = add(&x, &normed, linear(&hidden, feed_out));
        }
        let pooled = norm(&x[if design.takes_last_token { x.len() - 1 } else { 0 }..], &self.last_norm);
        (0..WIDTH).map(|at| pooled.iter().map(|token| token[at]).sum()).collect()
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn linear(x: &Tokens, Parameters { weight, bias }: &Parameters) -> Tokens {
    x.iter()
        .map(|token| weight.chunks(token.len()).zip(bias).map(|(row, bias)| dot(row, token) + bias).collect())
        .collect()
}

fn norm(x: &[Vec<f32>], Parameters { weight, bias }: &Parameters) -> Tokens {
    let normed = |token: &Vec<f32>| {
        let mean = token.iter().sum::<f32>() / WIDTH as f32;
        let deviation =
            (token.iter().map(|it| (it - mean).powi(2)).sum::<f32>() / WIDTH as f32 + EPSILON).sqrt();
        (0..WIDTH).map(|at| (token[at] - mean) / deviation * weight[at] + bias[at]).collect()
    };
    x.iter().map(normed).collect()
}

fn attend([queries, keys, values]: [Tokens; 3], heads: usize) -> Tokens {
    let size = WIDTH / heads;
    let head = |query: &[f32], first: usize| {
        let share =
            |key: &Vec<f32>| (dot(&query[first..][..size], &key[first..]) / (size as f32).sqrt()).exp();
        let shares = Vec::from_iter(keys.iter().map(share));
        let mean = |at: usize| shares.iter().zip(&values).map(|(it, value)| it * value[at]).sum::<f32>();
        Vec::from_iter((first..first + size).map(|at| mean(at) / shares.iter().sum::<f32>()))
    };
    queries
        .iter()
        .map(|query| (0..WIDTH).step_by(size).flat_map(|first| head(query, first)).collect())
        .collect()
}

/// Their lengths lie on both sides of a tile's, a run's and a group's. One channel dwarfs the others.
fn texts() -> Vec<Vec<f32>> {
    let rng = &mut StdRng::seed_from_u64(2);
    let mut texts = [1, 2, 5, 12, 13, 16, 17, 50, 7].map(|tokens| numbers(rng, tokens * WIDTH, 0.0, 1.0));
    texts[2].iter_mut().step_by(WIDTH).for_each(|it| *it *= 300.0);
    texts.into()
}

#[test]
fn vectors_are_near_those_of_floats() {
    for design in [BERT, SIGLIP] {
        let (floats, encoder) = (Floats::random(2), Floats::random(2).rounded(design).unwrap());
        for text in texts() {
            let (due, found) = (floats.encode(design, &text), encoder.encode(&[&text]).unwrap());
            let errors = Vec::from_iter(due.iter().zip(&found).map(|(a, b)| a - b));
            let share = (dot(&errors, &errors) / dot(&due, &due)).sqrt();
            assert!(share < 0.06, "{share} of a vector is wrong, with {} tokens", text.len() / WIDTH);
        }
    }
}

#[test]
fn a_vector_depends_on_neither_its_neighbours_nor_the_threads() {
    let texts = texts();
    let texts = Vec::from_iter(texts.iter().map(Vec::as_slice));
    for design in [BERT, SIGLIP] {
        let encoder = Floats::random(16).rounded(design).unwrap();
        let apart = || Vec::from_iter(texts.iter().flat_map(|text| encoder.encode(&[text]).unwrap()));
        let due = with_threads(1, apart);
        assert_eq!(apart(), due);
        assert_eq!(encoder.encode(&texts).unwrap(), due);
        assert_eq!(encoder.encode(&texts[..3]).unwrap(), due[..3 * WIDTH]);
    }
}

#[test]
fn a_file_gives_the_same_vectors_unless_it_is_damaged() {
    let (file, text) = (tempfile::NamedTempFile::new().unwrap(), &texts()[3]);
    let encoder = Floats::random(1).rounded(SIGLIP).unwrap();
    encoder.save(file.path()).unwrap();
    assert_eq!(Encoder::open(file.path()).unwrap().encode(&[text]), encoder.encode(&[text]));
    let mut bytes = std::fs::read(file.path()).unwrap();
    bytes[500_000] ^= 1;
    std::fs::write(file.path(), bytes).unwrap();
    assert!(Encoder::open(file.path()).is_err_and(|error| error.to_string().contains("is damaged")));
}

#[test]
fn shapes_that_do_not_fit_are_refused() {
    assert!(Floats::random(1).rounded(Design { heads: 8, ..BERT }).is_none());
    assert!(Floats::random(0).rounded(BERT).is_none());
    let encoder = Floats::random(1).rounded(BERT).unwrap();
    assert_eq!([encoder.encode(&[&[]]), encoder.encode(&[&[0.0; WIDTH + 1]])], [None, None]);
    assert_eq!(encoder.encode(&[]), Some(vec![]));
}
