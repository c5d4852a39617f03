"""Small files in the layouts that trackers' and coders' programs export.

In each gaze export the film `stim` starts, and 0.1 s and 0.2 s later the gaze is at `SEEN` in it.
"""

import openpyxl

from tests.data.generated import write

SEEN = ([0.1, 0.2], [[0.25, 0.75], [0.5, 0.5]])


def tabbed(*rows):
    return [row.replace("|", "\t") for row in rows]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def write_pro_lab(folder, unit=" [ms]", per_ms=1, people=("Ann",)):
    header = (
        f"Recording timestamp{unit}|Sensor|Participant name|Recording name|Recording resolution height [px]|"
        "Recording resolution width [px]|Event|Gaze point X [DACS px]|Gaze point Y [DACS px]|Gaze point X [MCS norm]|"
        "Gaze point Y [MCS norm]|Presented Media name|Eye movement type"
    )
    rows = [
        (0, "", "RecordingStart||||||"),
        (900, "Eye Tracker", "|10|20||||Fixation"),
        (1000, "", "VideoStimulusStart||||||"),
        (1100, "Eye Tracker", "|700|800|0,25|0,75|stim.mp4|Fixation"),
        (1120, "Mouse", "||||||"),
        (1150, "Eye Tracker", "|||||stim.mp4|EyesNotFound"),
        (1200, "Eye Tracker", "|960|540|0,5|0,5|stim.mp4|Saccade"),
    ]
    lines = (
        f"{time_ms * per_ms}|{sensor}|{person}|Rec {person}|1080|1920|{rest}"
        for person in people
        for time_ms, sensor, rest in rows
    )
    return write(folder / "Study Data export.tsv", *tabbed(header, *lines))


def write_studio(folder):
    header = (
        "\ufeffParticipantName|RecordingName|RecordingResolution|MediaName|MediaWidth|MediaHeight|RecordingTimestamp|"
        "StudioEvent|FixationPointX (MCSpx)|FixationPointY (MCSpx)|GazePointX (ADCSpx)|GazePointY (ADCSpx)|"
        "GazePointX (MCSpx)|GazePointY (MCSpx)|"
    )
    rows = ("500|MovieStart||||||", "600||9|9|800|660|160|360", "650|||||||", "700||9|9|960|540|320|240")
    return write(
        folder / "Rec 01.tsv", *tabbed(header, *(f"Ann|Rec 01|1920 x 1080|stim.avi|640|480|{r}|" for r in rows))
    )


def write_gazepoint(folder):
    header = "MEDIA_ID,MEDIA_NAME,CNT,TIME(2022/09/19 13:34:49.156),TIMETICK(f=10000000),FPOGX,BPOGX,BPOGY,BPOGV,"
    rows = ("0,0.0,7,0.9,0.9,0.9,0", "1,0.1,8,0.9,0.25,0.75,1", "2,0.15,9,0.9,0.3,0.3,0", "3,0.2,9,0.9,0.5,0.5,1")
    write(folder / "Ann_fixations.csv", header, f"0,stim,{rows[1]},")
    return write(folder / "Ann_all_gaze.csv", header, *(f"0,stim,{row}," for row in rows))


def write_imotions_7(folder):
    above = (
        "#Study : A",
        "#Tracker : Model-X, Screen Size(cms)-{Width=34.5, Height=25.9}, Screen Res-{Width=960, Height=720}",
        "",
    )
    rows = ("ET|7100|100|240|540", "Shimmer|7120|120||", "ET|7150|150|-1|-1", "Shimmer/ET|7200|200|480|360")
    lines = tabbed(
        "Name|StimulusName|EventSource|Timestamp|MediaTime|GazeX|GazeY", *(f"Ann|stim|{row}" for row in rows)
    )
    return write(folder / "001_Ann.txt", *above, *(line.replace("/", "|") for line in lines))


def write_imotions_9(folder):
    above = ("\ufeff#INFO,,", "#Respondent Name,Ann,", "#METADATA,,", "#DATA,,")
    header = "Row,Timestamp,EventSource,SlideEvent,SourceStimuliName,EventSource,"
    header += "ET_GazeLeftx,ET_GazeLefty,ET_GazeRightx,ET_GazeRighty"
    rows = (
        "1,10.5,1,StartSlide,stim,,,,,",
        "2,20.5,,,stim,1,-1,-1,-1,-1",
        "3,50.5,1,StartMedia,stim,,,,,",
        "4,150.5,,,stim,1,15,35,17,37",
        "5,250.5,,,stim,1,-1,-1,32,24",
    )
    return write(folder / "001_Ann.csv", *above, header, *rows)


def write_smi_raw(folder):
    above = (
        "## [BeGaze]",
        "Participant|Calibration Area [px]|Stimulus Dimension [mm]",
        "Ann|960x720|300x200",
        "## [Data]",
    )
    header = (
        "RecordingTime [ms]|Trial|Stimulus|Participant|Category Group|Category Binocular|"
        "Point of Regard Binocular X [px]|Point of Regard Binocular Y [px]|Video Time [h:m:s:ms]"
    )
    rows = (
        (0, "Blink|500|300"),
        (100, "Visual Intake|240|540"),
        (120, "User Event|-|-"),
        (150, "-|0.0|0.0"),
        (200, "Saccade|480|360"),
    )
    lines = (f"{2553000.5 + ms}|Trial001|stim.avi|Ann|Eye|{rest}|00:00:00:{ms // 40 * 40:03}" for ms, rest in rows)
    return write(folder / "raw.txt", *tabbed(*above, header, *lines))


def write_smi_samples(folder):
    above = ("## [BeGaze]", "## Subject:|Ann", "## Calibration Area:|960|720")
    rows = ("5000000|SMP|1|0.00|0.00||stim.wmv", "5000001|MSG|1|# Message: go")
    rows += ("5100000|SMP|1|240.00|540.00||stim.wmv", "5200000|SMP|1|480.00|360.00||stim.wmv")
    return write(
        folder / "Ann Samples.txt", *tabbed(*above, "Time|Type|Trial|R POR X [px]|R POR Y [px]|Frame|Stimulus", *rows)
    )


def write_eyelink(folder, messages=True, blocks=1):
    lines = ["** CONVERTED FROM Ann.edf", "** VERSION: EYELINK II 1", "MSG|900 DISPLAY_COORDS 0 0 127 95"]
    for start in range(1000, 1000 + 2000 * blocks, 2000):
        lines += [f"MSG|{start} RECCFG CR 1000 2 1 LR", f"START|{start} |LEFT|RIGHT|SAMPLES|EVENTS"]
        lines += ["SAMPLES|GAZE|LEFT|RIGHT|RATE|1000.00|TRACKING|CR|FILTER|2"]
        for frame in (1, 2, 3) if messages else ():
            lines += [f"MSG|{start + 404 + 100 * frame} 4 !V VFRAME {frame} 32 24 ../films/stim.mp4"]
        samples = ("47.0|59.0|300.0|49.0|61.0|300.0", ".|.|0.0|.|.|0.0", ".|.|0.0|64.0|48.0|300.0")
        lines += [f"{start + 600 + 50 * number}|{sample}|....." for number, sample in enumerate(samples)]
        lines += [f"END|{start + 900} |SAMPLES|EVENTS|RES|47.75|45.92"]
    return write(folder / "Ann.asc", *tabbed(*lines))


GAZE_WRITERS = [
    write_pro_lab,
    write_studio,
    write_gazepoint,
    write_imotions_7,
    write_imotions_9,
    write_smi_raw,
    write_smi_samples,
    write_eyelink,
]


def boris_rows(events, source="player #1:a.mp4", lengths="1.000", offset_s=0, observation="o"):
    """BORIS 9's aggregated events, from `(behaviour, start, stop)`."""
    header = (
        "Observation id|Observation type|Source|Time offset (s)|Coding duration|Media duration (s)|Subject|Behavior|"
        "Modifier #1|Behavior type|Start (s)|Stop (s)|Media file name"
    )
    about = [observation, "Media file", source, offset_s, 2, lengths, "No focal subject"]
    rows = (
        [*about, label, "", "STATE", start + offset_s, stop + offset_s, "Not found"] for label, start, stop in events
    )
    return [header.split("|"), *rows]


def write_rows(path, rows):
    return write(path, *("\t".join(map(str, row)) for row in rows))
