//! Medians, bars and Markdown tables.

use std::fmt::{self, Display};

use crate::drain::Run;
use crate::settings::runs;
use crate::support::figures::Durations;
use crate::usage::Role::{self, Broker, Jvm, Load, Redis, Service};

/// Measures the sides in turn, so that a change in the machine falls on all.
pub fn take_turns<T, const N: usize>(mut sides: [&mut dyn FnMut() -> T; N]) -> [Vec<T>; N] {
    let mut all = [(); N].map(|()| Vec::new());
    for turn in 0..runs() {
        // No side may always come first, as the broker gets faster while it runs.
        (turn..turn + N).for_each(|place| all[place % N].push(sides[place % N]()));
    }
    all
}

/// A figure over several runs. It shows as the median, with the least and the greatest.
pub struct Spread(Durations);

impl Spread {
    pub fn of<T>(runs: impl IntoIterator<Item = T>, figure: impl Fn(T) -> f64) -> Self {
        Self(runs.into_iter().map(figure).collect())
    }

    pub fn median(&self) -> f64 {
        self.0.percentile(50)
    }

    pub fn greatest(&self) -> f64 {
        self.0.percentile(100)
    }
}

impl Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [least, median, greatest] = [0, 50, 100].map(|at| number(self.0.percentile(at)));
        write!(out, "{median} ({least} to {greatest})")
    }
}

/// To three figures, or whole with its thousands marked.
pub fn number(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ if value < 0.0 => format!("-{}", number(-value)),
        _ => whole(value.round() as usize),
    }
}

pub fn whole(value: usize) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", whole(value / 1000), value % 1000),
    }
}

/// What a figure must reach, and what it would be good to.
pub struct Bar {
    pub bar: f64,
    pub goal: Option<f64>,
    pub unit: &'static str,
}

impl Bar {
    pub const fn new(bar: f64, goal: f64, unit: &'static str) -> Self {
        Self { bar, goal: Some(goal), unit }
    }

    /// Two cells: the figure, and how it stands. More is better only if the goal is above the bar.
    pub fn judge(&self, value: f64) -> String {
        let Self { bar, goal, unit } = *self;
        let rising = goal.is_some_and(|goal| goal > bar);
        let verdict = |mark: f64| {
            let met = if rising { value >= mark } else { value <= mark };
            format!("{mark}{unit} {}", if met { "met" } else { "MISSED" })
        };
        let goal = goal.map(|goal| format!("; goal {}", verdict(goal).replace("MISSED", "missed")));
        format!("{}{unit} | {}{}", number(value), verdict(bar), goal.unwrap_or_default())
    }
}

pub fn heading(title: &str) {
    println!("\n## {title}");
}

/// Begins a table. Here and in [`row`], cells are separated by ` | `.
pub fn table(columns: &str) {
    println!("\n| {columns} |\n|{}", "---|".repeat(columns.split(" | ").count()));
}

pub fn row(cells: impl Display) {
    println!("| {cells} |");
}

/// Where the CPU and the memory went, as medians, for each named set of runs.
pub fn usage_table(sets: &[(String, Vec<&Run>)]) {
    table(
        "CPU µs for each event | service | Redis | JVM | broker | total | the benchmark's own \
         | peak MiB: service | Redis | JVM",
    );
    for (name, runs) in sets {
        let cell = |figure: &dyn Fn(&Run) -> f64| {
            let median = Spread::of(runs, |run| figure(run)).median();
            if median == 0.0 { String::new() } else { number(median) }
        };
        let roles: [&[Role]; 6] = [&[Service], &[Redis], &[Jvm], &[Broker], &Role::TOTAL, &[Load]];
        let costs = roles.map(|roles| cell(&|run| run.cost(roles))).join(" | ");
        let peaks = [Service, Redis, Jvm].map(|role| cell(&|run| run.usage.peak(role)));
        row(format!("{name} | {costs} | {}", peaks.join(" | ")));
    }
}
