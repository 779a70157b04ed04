"""Made-up districts with cars, in the files that CityLearn 3 reads."""

from made_up import BATTERIES, device, edit_json, write_csv, write_district

COLUMNS = ("charger_state", "id", "departure_time", "required_soc_departure")
COLUMNS += ("estimated_arrival_time", "estimated_soc_arrival")


def write_timetable(file, rows, car, required=80, arrival=30, comes=18, leaves=8):
    """The car is plugged in from the hour `comes` to the hour `leaves` of the next day."""

    def row(hour):
        if not leaves <= hour < comes:
            return 1, car, (leaves - 1 - hour) % 24, required, "", ""
        return (2, car, "", "", 0, arrival) if hour == comes - 1 else (3, "", "", "", "", "")

    write_csv(file, [f"electric_vehicle_{c}" for c in COLUMNS], [row(t % 24) for t in range(rows)])


def write_district_with_cars(folder, cars, days=2, seed=0):
    """Each car is a dict of its `building`, `capacity`, `power` and `write_timetable`'s options."""
    count = max(car["building"] for car in cars)
    file = write_district(folder, BATTERIES[:1] * count, days, seed=seed)

    def add_cars(schema):
        schema["actions"]["electric_vehicle_storage"] = {"active": True}
        for number, car in enumerate(map(dict, cars)):
            building, name = schema["buildings"][f"Building_{car.pop('building')}"], f"car{number}"
            sizes = {"capacity": car.pop("capacity"), "nominal_power": 50, "initial_soc": 0.3}
            cars_defined = schema.setdefault("electric_vehicles_def", {})
            cars_defined[name] = {"include": True, "battery": device("Battery", sizes)}
            limits = dict.fromkeys(
                ("max_charging_power", "max_discharging_power"), car.pop("power")
            )
            building.setdefault("chargers", {})[f"wall{number}"] = {
                "type": "citylearn.electric_vehicle_charger.Charger",
                "charger_simulation": f"{name}.csv",
                "attributes": limits | {"efficiency": 0.95},
            }
            write_timetable(folder / f"{name}.csv", days * 24, name, **car)

    edit_json(file, add_cars)
    return file
