//! Times and spans, as people type and read them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp, civil, tz::TimeZone};

/// A bare number is seconds.
pub fn duration(typed: &str) -> Result<Duration, String> {
    let typed = typed.trim().to_lowercase();
    let with_unit = if typed.parse::<f64>().is_ok() { format!("{typed}s") } else { typed };
    let span = with_unit
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.ok()
        .and_then(|duration| duration.try_into().ok())
        .ok_or("write a time such as 90s, 15m, 2h or 1d".into())
}

/// A whole date and time, or a time of day that is still to come.
pub fn moment(typed: &str, zone: &TimeZone) -> Option<Timestamp> {
    let typed = typed.trim();
    let in_zone =
        |time: civil::DateTime| Some(time.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    let next_of_day = || {
        let time: civil::Time = format!("{typed:0>5}").parse().ok()?;
        let today = Timestamp::now().to_zoned_datetime(zone.clone()).date();
        let mut times = [today, today.tomorrow().ok()?]
            .into_iter()
            .filter_map(|day| in_zone(day.to_datetime(time)));
        times.find(|time| *time > Timestamp::now())
    };
    typed.parse().ok().or_else(|| in_zone(typed.parse().ok()?)).or_else(next_of_day)
}

pub fn span(ms: u64) -> String {
    match ms / 1000 {
        ..120 => format!("{:.1} s", ms as f64 / 1000.0),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// On the user's own clock.
pub fn local(unix_ms: u64) -> String {
    let time = Timestamp::from_millisecond(unix_ms as i64).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// The start of the day, so many days ago.
pub fn midnight(days_ago: i64) -> Result<Timestamp, jiff::Error> {
    let today = Timestamp::now().to_zoned_datetime(TimeZone::system()).start_of_day()?;
    Ok(today.checked_sub(Span::new().days(days_ago))?.timestamp())
}
