# The keys are those of description.py. A table gets the first description whose time and one of whose places it has.
gaze:
  - name: Tobii Pro Lab
    time: ["Recording timestamp [ms]", "Recording timestamp [μs]", "Recording timestamp [us]", Recording timestamp]
    time_unit: ms-or-us
    time_from: recording
    places:
      - {x: "Gaze point X [MCS norm]", y: "Gaze point Y [MCS norm]", unit: norm, within: stimulus}
      - x: Gaze point X [MCS px]
        y: Gaze point Y [MCS px]
        size: [Original Media width* + Original Media height*, Original Media width + Original Media height]
        within: stimulus
      - x: ["Gaze point X [DACS px]", "Gaze point X [MCS px]", "Gaze point X [px]", Gaze point X]
        y: ["Gaze point Y [DACS px]", "Gaze point Y [MCS px]", "Gaze point Y [px]", Gaze point Y]
        size: &pro_lab_size
          - Recording media width* + Recording media height*
          - Recording media width + Recording media height
          - Recording resolution width* + Recording resolution height*
          - Recording resolution width + Recording resolution height
      - x: [Gaze point left X + Gaze point right X, "Gaze point left X [DACS px] + Gaze point right X [DACS px]"]
        y: [Gaze point left Y + Gaze point right Y, "Gaze point left Y [DACS px] + Gaze point right Y [DACS px]"]
        size: *pro_lab_size
      - {x: "Fixation point X [MCS norm]", y: "Fixation point Y [MCS norm]", unit: norm, within: stimulus, fixations: true}
      - x: ["Fixation point X [DACS px]", "Fixation point X [MCS px]", "Fixation point X [px]", Fixation point X]
        y: ["Fixation point Y [DACS px]", "Fixation point Y [MCS px]", "Fixation point Y [px]", Fixation point Y]
        size: *pro_lab_size
        fixations: true
    keep: [Sensor=Eye Tracker, Event=]
    event: Eye movement type
    subject: Participant name
    trial: Recording name
    stimulus: [Presented Media name, Presented Stimulus name]
    begins: Event=VideoStimulusStart
    scene: Recording media name

  - name: Tobii Studio
    time: RecordingTimestamp
    time_unit: ms
    time_from: recording
    places:
      - {x: GazePointX (MCSpx), y: GazePointY (MCSpx), size: MediaWidth + MediaHeight, within: stimulus}
      - x: [GazePointX (ADCSpx), GazePointLeftX (ADCSpx) + GazePointRightX (ADCSpx)]
        y: [GazePointY (ADCSpx), GazePointLeftY (ADCSpx) + GazePointRightY (ADCSpx)]
        size: RecordingResolution
    keep: [StudioEvent=, MouseEvent=, KeyPressEvent=, ExternalEvent=]
    event: GazeEventType
    subject: ParticipantName
    trial: RecordingName
    stimulus: MediaName
    begins: StudioEvent=MovieStart

  - name: Gazepoint
    time: [TIME*, TIME]
    time_unit: s
    time_from: first-row
    places: [{x: BPOGX, y: BPOGY, unit: norm}]
    valid: BPOGV!=0
    trial: MEDIA_ID
    stimulus: MEDIA_NAME
    subject_in_name: (.+)_all_gaze
    other_files: fixations.csv

  - name: iMotions
    time: MediaTime
    time_unit: ms
    places: [{x: [GazeX, GazeLeftx + GazeRightx], y: [GazeY, GazeLefty + GazeRighty]}]
    keep: EventSource=ET
    event: GazeEventType
    subject: Name
    stimulus: StimulusName
    size_above: 'Screen Res-\{Width=(\d+), Height=(\d+)'

  - name: iMotions
    time: Timestamp
    time_unit: ms
    time_from: first-row
    places: [{x: ET_GazeLeftx + ET_GazeRightx, y: ET_GazeLefty + ET_GazeRighty}]
    keep: ET_GazeLeftx!=
    subject: Respondent Name
    stimulus: SourceStimuliName
    begins: SlideEvent=StartMedia
    subject_above: '#Respondent Name[,;\t]"?([^,;\t"\n]+)'

  - name: SMI raw
    time: RecordingTime [ms]
    time_from: first-row
    video_time: Video Time [h:m:s:ms]
    places:
      - x:
          - Point of Regard Binocular X [px]
          - Point of Regard Left X [px] + Point of Regard Right X [px]
          - Point of Regard Right X [px]
          - Point of Regard Left X [px]
        y:
          - Point of Regard Binocular Y [px]
          - Point of Regard Left Y [px] + Point of Regard Right Y [px]
          - Point of Regard Right Y [px]
          - Point of Regard Left Y [px]
    keep: [Category Group=Eye, Category Binocular!=User Event|Separator]
    event: [Category Binocular, Category Right, Category Left]
    subject: Participant
    trial: Trial
    stimulus: Stimulus
    size_above: 'Calibration Area \[px\].*\n(?:.*?[,;\t])??"?(\d+)x(\d+)\b'

  - name: SMI samples
    time: Time
    time_unit: us
    time_from: first-row
    places:
      - x: ["B POR X [px]", "L POR X [px] + R POR X [px]", "R POR X [px]", "L POR X [px]"]
        y: ["B POR Y [px]", "L POR Y [px] + R POR Y [px]", "R POR Y [px]", "L POR Y [px]"]
    keep: Type=SMP
    event: [B Event Info, R Event Info, L Event Info]
    trial: Trial
    stimulus: Stimulus
    size_above: 'Calibration Area:\W+(\d+)\W+(\d+)'
    subject_above: '## Subject:[ \t,;]*([^,;\t\n]+)'
    aside: MSG

labels:
  start: [start_s, start_ms, start_timestamp, start_time*, start_time, begin_time*, begin_time, start_sec, start_seconds,
          start, begin, onset, onset*, begin*, start_frame]
  end: [end_s, stop_s, end_ms, stop_ms, stop_timestamp, end_timestamp, end_time*, stop_time*, end_time, stop_time,
        end_sec, stop_sec, end_seconds, end, stop, offset, offset*, end_frame, stop_frame]
  duration: [duration, duration*]
  label: [label, verb + noun, action, activity, behavior, behaviour, annotation, class, code, verb]
  tier: tier
  recording: [recording, recording_name, recording_id, video, video_id, video_name, video_file, file, filename, media]
  subject: [name, participant, participant_id, subject, subject_id, session, clip]
