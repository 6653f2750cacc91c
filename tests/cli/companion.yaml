# An invented house, with each feature of ESPresense-companion's configuration.
mqtt:
  host:
  port: 1883
  ssl: false
  username:
  password:
  discovery_topic: ha

gps:
  latitude: 47.1
  longitude: 8.6
  elevation: 410
  rotation: 30
  report: false

map:
  flip_x: false
  flip_y: true
  wall_color: "#ccc"

timeout: 45
away_timeout: 200
device_retention: 7d

optimization:
  enabled: true
  limits: {absorption_min: 2.4}
locators:
  nearest_node:
    enabled: true
history:
  enabled: false

floors:
  - id: up
    name: Upstairs
    bounds: [[0, 0, 2.7], [10, 8, 5.2]]
    rooms:
      - name: Kid's Room
        points: [[0, 0], [10, 0], [10, 8], [0, 8]]
  - id: down
    name: Downstairs
    bounds: [[0, 0, 0], [10, 8, 2.7]]
    rooms:
      - name: Küche
        color: "#aa5500"
        points:
          - [0, 0]
          - [4.5, 0]
          - [4.5, 8]
          - [0, 8]
          - [0, 0]
      - name: Lounge
        points: [[4.5, 0], [10, 0], [10, 4], [10, 8], [4.5, 8]]

nodes:
  - name: Küche
    point: [0.3, 0.4, 1.1]
    floors: ["down"]
  - name: Kid's Room
    point: [9.5, 7.5, 3.3]
    floors: ["up"]
  - name: By the sofa
    id: lounge
    point: [9.7, 0.5, 0.4]
    floors: ["down", "up"]
  - name: Wine Cellar
    point: [1, 7, -0.6]
    floors: ["down"]
  - name: Camper
    stationary: false
    point: [-3, 2, 0.8]

devices:
  - name: "*"
  - id: "phone:*"
  - id: "irk:*"

exclude_devices:
  - id: "iBeacon:0000aaaa-*"
  - name: "* TV"
