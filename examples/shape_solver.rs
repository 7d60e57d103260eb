//! Infers the shapes in a two-layer network, and logs the solver's decisions as a tree.
//!
//! ```sh
//! cargo run --example shape_solver -- --log-level=3
//! OCANNL_LOG_LEVEL_ROW=9 cargo run --example shape_solver -- --log-level=9
//! ```
//!
//! The second command rebuilds with the statements that `row`'s gate otherwise leaves out.

use row::{Dim, Row, Solver};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    ocannl_debug::init()?;

    // Only the data's shapes and the hidden width are given. The weights' follow from them.
    let mut solver = Solver::default();
    let images = Row::closed([64, 784].map(Dim::Size));
    let labels = Row::closed([64, 10].map(Dim::Size));
    let w1 = Row::closed([solver.new_dim(), Dim::Size(128)]);
    let w2 = solver.new_row([]);

    let hidden = shape::matmul(&mut solver, &images, &w1)?;
    let logits = shape::matmul(&mut solver, &hidden, &w2)?;
    shape::pointwise(&mut solver, &logits, &labels)?;

    let solved = format!(
        "w1: {:?}, w2: {:?}",
        solver.resolve(&w1),
        solver.resolve(&w2)
    );
    assert_eq!(solved, "w1: [784, 128], w2: [128, 10]");
    println!("{solved}");

    let mistake = shape::matmul(&mut solver, &images, &w2).expect_err("784 is not 128");
    println!("images * w2: {mistake}");
    Ok(())
}

/// What each operation demands of its operands.
mod shape {
    use ocannl_debug::{log_gate, log_scope, vlog_context};

    use crate::row::{Row, Solver};

    log_gate!("OCANNL_LOG_LEVEL_SHAPE");

    /// `[..batch, k] * [k, n]` is `[..batch, n]`.
    pub fn matmul(solver: &mut Solver, x: &Row, w: &Row) -> Result<Row, String> {
        log_scope!(2, "matmul", [x, w], || {
            vlog_context!("matmul");
            let (k, n) = (solver.new_dim(), solver.new_dim());
            let input = solver.new_row([k]);
            solver.unify(x, &input)?;
            solver.unify(w, &Row::closed([k, n]))?;
            Ok(solver.resolve(&Row {
                rest: input.rest,
                dims: vec![n],
            }))
        })
    }

    /// Both operands and the result have one shape.
    pub fn pointwise(solver: &mut Solver, a: &Row, b: &Row) -> Result<Row, String> {
        log_scope!(2, "pointwise", [a, b], || {
            vlog_context!("pointwise");
            solver.unify(a, b)
        })
    }
}

/// Unification of rows of dimensions.
mod row {
    use std::collections::HashMap;
    use std::fmt;

    use ocannl_debug::{log_gate, log_scope, vlog};

    log_gate!("OCANNL_LOG_LEVEL_ROW", 3);

    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    pub struct Var(u32);

    #[derive(Clone, Copy, PartialEq)]
    pub enum Dim {
        Size(usize),
        Unknown(Var),
    }

    /// The last dimensions of a shape. `rest` stands for any number of them in front.
    #[derive(Clone)]
    pub struct Row {
        pub rest: Option<Var>,
        pub dims: Vec<Dim>,
    }

    impl Row {
        pub fn closed(dims: impl Into<Vec<Dim>>) -> Self {
            Self {
                rest: None,
                dims: dims.into(),
            }
        }
    }

    #[derive(Default)]
    pub struct Solver {
        variables: u32,
        dims: HashMap<Var, Dim>,
        rows: HashMap<Var, Row>,
    }

    impl Solver {
        pub fn new_dim(&mut self) -> Dim {
            Dim::Unknown(self.new_var())
        }

        pub fn new_row(&mut self, dims: impl Into<Vec<Dim>>) -> Row {
            Row {
                rest: Some(self.new_var()),
                dims: dims.into(),
            }
        }

        fn new_var(&mut self) -> Var {
            self.variables += 1;
            Var(self.variables)
        }

        /// `row`, with all that is known filled in.
        pub fn resolve(&self, row: &Row) -> Row {
            let mut resolved = match row.rest.and_then(|rest| self.rows.get(&rest)) {
                Some(front) => self.resolve(front),
                None => Row {
                    rest: row.rest,
                    dims: Vec::new(),
                },
            };
            resolved
                .dims
                .extend(row.dims.iter().map(|&dim| self.resolve_dim(dim)));
            resolved
        }

        fn resolve_dim(&self, dim: Dim) -> Dim {
            match dim {
                Dim::Unknown(var) => self
                    .dims
                    .get(&var)
                    .map_or(dim, |&dim| self.resolve_dim(dim)),
                Dim::Size(_) => dim,
            }
        }

        /// Makes two rows equal, matching their dimensions from the last.
        pub fn unify(&mut self, a: &Row, b: &Row) -> Result<Row, String> {
            let (a, b) = (self.resolve(a), self.resolve(b));
            log_scope!(3, "unify_row", [a, b], || {
                for (&x, &y) in a.dims.iter().rev().zip(b.dims.iter().rev()) {
                    self.unify_dim(x, y)?;
                }
                let common = a.dims.len().min(b.dims.len());
                let front = |row: &Row| Row {
                    rest: row.rest,
                    dims: row.dims[..row.dims.len() - common].to_vec(),
                };
                match (front(&a), front(&b)) {
                    (x, y) if x.rest == y.rest && x.dims == y.dims => {}
                    (
                        Row {
                            rest: Some(var),
                            dims,
                        },
                        row,
                    )
                    | (
                        row,
                        Row {
                            rest: Some(var),
                            dims,
                        },
                    ) if dims.is_empty() && row.rest != Some(var) => {
                        vlog!(3, "solved ..r{} = {row:?}", var.0);
                        self.rows.insert(var, row);
                    }
                    _ => return Err(format!("{a:?} and {b:?} differ in rank")),
                }
                Ok(self.resolve(&a))
            })
        }

        fn unify_dim(&mut self, a: Dim, b: Dim) -> Result<Dim, String> {
            let (a, b) = (self.resolve_dim(a), self.resolve_dim(b));
            log_scope!(4, "unify_dim", [a, b], || match (a, b) {
                _ if a == b => Ok(a),
                (Dim::Unknown(var), dim) | (dim, Dim::Unknown(var)) => {
                    vlog!(3, "solved d{} = {dim:?}", var.0);
                    self.dims.insert(var, dim);
                    Ok(dim)
                }
                _ => Err(format!("dimensions {a:?} and {b:?} differ")),
            })
        }
    }

    impl fmt::Debug for Dim {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            match self {
                Self::Size(size) => write!(f, "{size}"),
                Self::Unknown(var) => write!(f, "d{}", var.0),
            }
        }
    }

    impl fmt::Debug for Row {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            let mut list = f.debug_list();
            if let Some(rest) = self.rest {
                list.entry(&format_args!("..r{}", rest.0));
            }
            list.entries(&self.dims).finish()
        }
    }
}
