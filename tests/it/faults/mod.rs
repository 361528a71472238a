//! Faults on real servers, under load. `scripts/faults` runs their long forms.

mod drill;
mod load;
mod shares;
mod turns;

mod kafka;
mod large;
mod offsets;
mod processes;
