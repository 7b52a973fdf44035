//! The ratios as an SVG. Its colours are of middle lightness, so that it reads on light and on dark pages.

use crate::report::{FIGURES, Measured};

const INK: &str = "#777";
const MET: &str = "#2f81f7";
const MISSED: &str = "#d9730d";
const NAMES_WIDTH: f64 = 190.0;
const PANEL_WIDTH: f64 = 180.0;
/// What is left of a panel is for the number after the longest bar.
const BAR_WIDTH: f64 = 122.0;
const TOP: f64 = 84.0;
const LINE: f64 = 24.0;

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!("<text x='{x:.0}' y='{y:.0}' {attributes}>{words}</text>\n")
}

fn block(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!("<rect x='{x:.1}' y='{y:.0}' width='{width:.1}' height='{height}' fill='{colour}'/>\n")
}

/// A panel for each figure, with a bar for each row that has a goal.
pub fn svg(rows: &[Measured]) -> String {
    let top_of = |index: usize| TOP + LINE * index as f64;
    let (width, height) = (NAMES_WIDTH + PANEL_WIDTH * FIGURES.len() as f64, top_of(rows.len()) + 4.0);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='13' fill='{INK}'>\n"
    );
    svg += &text(
        0.0,
        16.0,
        "font-weight='bold'",
        "The best peer's figure ÷ Trunkline's. Longer is better; under 1× we lose.",
    );
    for (x, width, colour, words) in
        [(0.0, 12.0, MET, "goal met"), (95.0, 12.0, MISSED, "missed"), (180.0, 2.0, INK, "the goal")]
    {
        svg += &(block(x, 28.0, width, 12.0, colour) + &text(x + width + 6.0, 39.0, "", words));
    }
    for (index, measured) in rows.iter().enumerate() {
        svg += &text(0.0, top_of(index) + 12.0, "", measured.row.name);
    }
    for (panel, figure) in FIGURES.iter().enumerate() {
        let left = NAMES_WIDTH + PANEL_WIDTH * panel as f64;
        svg += &text(left, TOP - 14.0, "font-weight='bold'", figure.short_title);
        let bars = || {
            rows.iter().enumerate().filter_map(|(index, row)| {
                Some((top_of(index), figure.ratio(row).zip((figure.goal)(row.row))?))
            })
        };
        let scale = BAR_WIDTH / bars().map(|(_, (ratio, goal))| ratio.max(goal)).fold(1.0, f64::max);
        for (top, (ratio, goal)) in bars() {
            svg += &block(left, top, ratio * scale, 14.0, if ratio >= goal { MET } else { MISSED });
            svg += &block(left + goal * scale - 1.0, top - 3.0, 2.0, 20.0, INK);
            svg += &text(left + ratio.max(goal) * scale + 6.0, top + 12.0, "", &format!("{ratio:.2}×"));
        }
    }
    svg + "</svg>\n"
}
