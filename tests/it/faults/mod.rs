//! Faults on real servers, under load. `scripts/faults` runs their long forms.

mod drill;
mod load;
mod turns;

mod processes;
